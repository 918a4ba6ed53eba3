"""`cntk-lib curve`, as a user runs it."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import cntk_lib as ck
from cntk_lib.cli import main

X = ck.data.uniform_cube(80, 3).numpy()
Y = np.sin(4 * X).sum(1)
TABLE = pd.DataFrame(X, columns=["a", "b", "c"]).assign(price=Y)


@pytest.fixture
def curve(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(table, options):
        table.to_csv("data.csv", index=False)
        status = main(["curve", "data.csv", "--target", "price", *options.split()])
        out, err = (" ".join(text.split()) for text in capsys.readouterr())
        return SimpleNamespace(status=status, out=out, err=err)

    return command


def test_the_librarys_numbers_are_everywhere(curve):
    numbers = json.loads(curve(TABLE, "--sizes 8,16,32 --repeats 3 --seed 3 --json").out)
    found = ck.assess("laplace", X, Y, [8, 16, 32], repeats=3, seed=3)
    np.testing.assert_allclose(numbers["mean"], found.curve.mean)
    np.testing.assert_allclose(numbers["ridges"], found.ridges)
    assert (numbers["scaling"], numbers["ridge"]) == (found.scaling, None)
    assert numbers["exponent"]["value"] == pytest.approx(found.exponent().value)
    size = found.size_for(found.curve.mean[-1] / 2)
    assert numbers["forecast"]["value"] == pytest.approx(size.value)
    assert "extrapolates" in numbers["forecast"]["caution"]
    assert json.loads(Path("out/curve.json").read_text()) == numbers | {"notes": []}
    np.testing.assert_allclose(pd.read_csv("out/curve.csv")["predicted"], numbers["predicted"])
    assert plt.imread("out/curve.png").std() > 0


def test_given_settings_give_the_bare_formula(curve):
    done = curve(TABLE, "--sizes 8,32 --test-size 30 --bandwidth 2 --ridge 0 --json")
    expected = ck.learning_curve(ck.Laplace(2), X, Y - Y.mean(), [8, 32], 30, repeats=8)
    np.testing.assert_allclose(json.loads(done.out)["mean"], expected.mean)


def test_a_target_below_the_noise_is_called_out_of_reach(curve):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": (a := rng.normal(size=300)), "price": a + rng.normal(size=300)})
    done = curve(table, "--bandwidth 3 --target-error 0.3")
    assert "0.3 is probably out of reach" in done.out
    forecast = json.loads(Path("out/curve.json").read_text())["forecast"]
    assert (forecast["value"], forecast["high"]) == (None, None)
    assert forecast["floor"]["low"] < 1 < forecast["floor"]["high"]


def test_awkward_data_still_get_a_report(curve):
    table = pd.concat([TABLE, TABLE]).assign(price=lambda t: t["a"] > t["b"], kind=["u", "v"] * 80)
    done = curve(table, "--repeats 1 --sizes 100 --json")
    numbers = json.loads(done.out)
    assert (numbers["exponent"], numbers["stderr"], numbers["predicted"]) == (None, [None], [None])
    assert "80 of the points repeat" in done.err
    assert "categories" in done.err


@pytest.mark.parametrize(
    ("table", "options", "status", "message"),
    [
        (TABLE.assign(a=TABLE["a"] + 1e9), "--float32 --scaling none", 0, "rounds away"),
        (TABLE.assign(a=1, b=2, c=3), "", 2, "constant"),
        (TABLE * [1e-200, 1e-200, 1e-200, 1], "", 2, "range over"),
        (TABLE.assign(price=Y * 1e200), "", 2, "labels range over"),
    ],
)
def test_data_that_would_give_misleading_numbers(curve, table, options, status, message):
    done = curve(table, f"--sizes 8,16 --repeats 2 {options}")
    assert (done.status, message in done.err) == (status, True)


def test_the_chapter_runs_the_commands_that_it_shows():
    chapter = (Path(__file__).parents[2] / "book/beyond/your_own_data.py").read_text("utf-8")
    shown = re.findall(r"^# ```bash\n# (.*)$", chapter, re.MULTILINE)
    assert shown == re.findall(r'^terminal\("(.*)"\)$', chapter, re.MULTILINE)
    assert [line.split()[1] for line in shown] == ["fit", "predict", "select", "curve"]
