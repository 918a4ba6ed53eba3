"""``make resolve``: the pins can be installed on readers' machines, whatever torch this one has.

uv resolves for another platform without installing, and ignores pip's settings and local wheels.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PINS = (ROOT / "requirements.txt").read_text()
OLDEST, *_, NEWEST = re.search("PYTHONS := (.*)", (ROOT / "Makefile").read_text())[1].split()
LINUX, MACOS = "x86_64-manylinux_2_28", "aarch64-apple-darwin"


def resolve(pins, python, platform):
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--only-binary", ":all:"]
    command += ["--python-version", python, "--python-platform", platform, "--no-python-downloads"]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}  # the oldest that torch supports
    return subprocess.run(command, input=pins, cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("platform", [LINUX, MACOS])
@pytest.mark.parametrize("python", [OLDEST, NEWEST])
def test_the_pins_agree(python, platform):
    done = resolve(PINS, python, platform)
    assert done.returncode == 0, done.stderr
    assert ("nvidia-cudnn" in done.stdout) == (platform == LINUX)  # so this is PyPI's own torch


def test_a_triton_that_torch_does_not_want_is_caught():
    done = resolve(re.sub(r"triton==[\d.]+", "triton==3.9.0", PINS), OLDEST, LINUX)
    assert done.returncode
    assert re.search(r"depends on\s+triton", done.stderr)
