import subprocess
import sys

from tests.gpu import report

# As on a machine with only the library's own dependencies and pytest.
BARE = """
import sys, pytest
sys.modules.update(dict.fromkeys(["hypothesis", "nbval", "jupytext", "distributed", "triton"]))
import tests.benchmarks.run
sys.exit(pytest.main([*sys.argv[1:], "--collect-only", "--disable-plugin-autoload"]))
"""


def test_it_needs_only_pytest():
    command = [sys.executable, "-c", BARE, *report.STEPS["Tests"][1:]]
    done = subprocess.run(command, cwd=report.ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_failure_is_reported_and_stops_nothing(cuda, monkeypatch, tmp_path):
    monkeypatch.setattr(report, "STEPS", {"First": ["nonesuch"], "Second": ["calendar", "1999"]})
    assert not report.write_report(tmp_path / "report.md")
    text = (tmp_path / "report.md").read_text(encoding="utf-8")
    for part in ["- GPU: ", "First: FAILED", "No module named", "Second: passed", "January"]:
        assert part in text
