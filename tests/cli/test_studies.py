import subprocess
import sys

import matplotlib as mpl
import matplotlib.pyplot as plt
import pytest

import cntk_lib as ck
from cntk_lib.cli import main


def test_list(capsys):
    assert main(["list"]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert {"teacher-student", "mnist-regression"} <= set(names)


def test_run_writes_the_numbers_and_the_figure(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(ck.studies.STUDIES["teacher-student"].scales["quick"], "sizes", [8, 32])
    out = tmp_path / "new" / "folder"
    with mpl.rc_context():
        assert main(["run", "teacher-student", "--scale", "quick", "--out", str(out)]) == 0
    plt.close("all")
    result = ck.studies.Result.load(out / "teacher-student-quick-seed0.json")
    ratio = result.curves["LL d=3"].ratio(result.curves["CL d=3"])
    assert f"LL/CL  {ratio}" in capsys.readouterr().out
    assert plt.imread(out / "teacher-student-quick-seed0.png").std() > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nonesuch"], "no study 'nonesuch'; choose from "),
        (["teacher-student", "--device", "abacus"], "device must be"),
        (["teacher-student", "--seed", "-1"], "seed must be"),
        (["teacher-student", "--out", "file/out"], "cannot write into file/out"),
        (["teacher-student", "--set", "colour=1"], "no parameter 'colour'"),
        (["teacher-student", "--set", "seed=1"], "no parameter 'seed'"),
        (["teacher-student", "--set", "repeats"], "--set takes NAME=NUMBER"),
        (["teacher-student", "--set", "repeats=1,2"], "repeats must be a whole number"),
        (["teacher-student", "--set", "sizes=1e7"], "GB is free"),
        (["mnist-regression", "--scale", "full"], "cntk-lib fetch mnist"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(
    tmp_path, monkeypatch, capsys, arguments, message
):
    if "mnist-regression" in arguments:
        pytest.importorskip("mlxtend")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    assert main(["run", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_a_dry_run_only_estimates(tmp_path, capsys):
    arguments = ["run", "teacher-student", "--scale", "full", "--out", str(tmp_path), "--dry-run"]
    assert main(arguments) == 0
    assert "200 tasks, 0 finished" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_help_does_not_wait_for_torch():
    command = [sys.executable, "-X", "importtime", "-m", "cntk_lib", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage: cntk-lib" in done.stdout
    assert " torch" not in done.stderr
