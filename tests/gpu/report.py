"""``make gpu-check``: run the GPU tests and the benchmarks, and write one report to send us."""

import argparse
import importlib.metadata
import os
import platform
import subprocess
import sys
from pathlib import Path

import torch

from cntk_lib.studies import provenance

ROOT = Path(__file__).parents[2]
STEPS = {
    # The other tests, and the conftest.py above these, need more than pytest.
    "Tests": ["pytest", "tests/gpu", "--confcutdir=tests/gpu", "-q", "--tb=short"],
    "Benchmarks": ["tests.benchmarks.run", "--device", "cuda", "--no-memory"],
}


def machine():
    installed = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    names = ["torch", "triton", "numpy", "scikit-learn"]
    return [
        f"- GPU: {torch.cuda.get_device_name()}, {torch.cuda.mem_get_info()[1] / 1e9:.0f} GB",
        f"- CPU: {provenance.hardware(torch.device('cpu'))}",
        f"- {platform.system()}, Python {platform.python_version()}, CUDA {torch.version.cuda}",
        "- " + ", ".join(f"{name} {installed.get(name, 'missing')}" for name in names),
        f"- cntk_lib at commit {provenance.commit()}",
    ]


def write_report(path):
    """Whether all passed. A failure stops nothing: it is what we most want to hear of."""
    lines, passed = ["# cntk_lib on a GPU", "", *machine()], True
    for title, arguments in STEPS.items():
        print(f"{title}…", flush=True)
        command, env = [sys.executable, "-m", *arguments], os.environ | {"TQDM_DISABLE": "1"}
        done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
        passed &= done.returncode == 0
        output = done.stdout + (done.stderr if done.returncode else "")
        lines += ["", f"## {title}: {'FAILED' if done.returncode else 'passed'}", ""]
        lines += ["```", output.replace(f"{Path.home()}{os.sep}", f"~{os.sep}").strip(), "```"]
        path.write_text("\n".join([*lines, ""]), encoding="utf-8")
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-report.md"))
    path = parser.parse_args().out
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no CUDA GPU, so there is nothing to report.")
    passed = write_report(path)
    print(f"Wrote {path}: {'all passed' if passed else 'something FAILED'}.")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
