"""``cntk-lib curve``: a learning curve, its exponent, and a forecast."""

import argparse
import contextlib
import io
import math
import warnings
from dataclasses import asdict
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

import cntk_lib as ck
from cntk_lib.cli import printable
from cntk_lib.commands.job import Job
from cntk_lib.compute.inputs import positive

_FAR = 10  # a forecast further than this factor past the data is only a guess


def run(options: argparse.Namespace) -> None:
    saved, table_file, image = (options.out / f"curve.{kind}" for kind in ("json", "csv", "png"))
    for name in ("target_error", "target_misclassified"):
        if (value := getattr(options, name)) is not None:
            positive(value, f"--{name.replace('_', '-')}")
    job = Job.start(options, [saved, table_file, image])
    targets, (kernel, record) = job.targets(), job.chosen_kernel()
    if options.target_misclassified and not targets.classes:
        raise ValueError("--target-misclassified needs classes: give --task classification")
    protocol = {name: getattr(options, name) for name in ("repeats", "seed", "ridge")}
    with job.noting_warnings():
        found = ck.assess(
            *(kernel, job.x, job.y, options.sizes, options.test_size),
            **protocol,
            task=options.task,
            device=job.x.device,
        )
    if copies := len(job.x) - len({hash(point.tobytes()) for point in job.x.cpu().numpy()}):
        job.notes.append(
            f"{copies:,} of the points repeat others, so a test point may have been trained on; "
            "points not yet seen may then have another error and exponent"
        )
    table = _table(found)
    record |= protocol | {"test_size": found.test_size, "classes": found.classes}
    record |= {"baseline": found.baseline, **table.to_dict("list")}
    lines = [
        job.summary(targets),
        f"Kernel {options.kernel}, bandwidth {record['bandwidth']:.4g}, ridge {options.ridge:g}; "
        f"{options.repeats} splits, {found.test_size} test points each",
        "",
        *table.to_string(index=False, float_format="{:.4g}".format, na_rep="").splitlines(),
        "",
        f"Mean squared error, against {found.baseline:.4g} for always answering the mean:",
    ]
    record |= _outlook(found, options.target_error, False, lines)
    if found.classes:
        lines.append("Fraction misclassified:")
        outlook = _outlook(found, options.target_misclassified, True, lines)
        record |= {f"misclassified_{key}": value for key, value in outlook.items()}
    lines += [
        "Intervals are 95%, and allow roughly for the luck of this data set.",
        f"Wrote {saved}, {table_file} and {image}",
    ]
    beside = {table_file: table.to_csv(index=False).encode(), image: _png(found, options)}
    job.finish(record, lines, saved, beside)


def _table(found: ck.Assessment) -> pd.DataFrame:
    curve, predicted = found.curve, found.predicted
    table = pd.DataFrame({"sizes": curve.sizes, "mean": curve.mean, "stderr": curve.stderr})
    known = dict(zip(predicted.sizes, predicted.mean, strict=True)) if predicted else {}
    table["predicted"] = table["sizes"].map(known)
    if found.misclassified:
        table["misclassified"] = found.misclassified.mean
        table["misclassified_stderr"] = found.misclassified.stderr
    return table


def _outlook(
    found: ck.Assessment, wanted: float | None, misclassified: bool, lines: list[str]
) -> dict[str, Any]:
    """The exponent and the forecast as numbers. The same in words is added to the lines."""
    curve = found.misclassified if misclassified and found.misclassified else found.curve
    wanted, largest = wanted or curve.mean[-1] / 2, curve.sizes[-1]
    numbers: dict[str, Any] = {"exponent": None, "forecast": None}
    try:
        beta = found.exponent(misclassified)
        numbers["exponent"] = asdict(beta)
        lines.append(f"  It goes as p^−β, with β = {beta}.")
    except ValueError as error:
        lines.append(f"  No exponent: {error}.")
    try:
        size = found.size_for(wanted or 1, misclassified)
    except ValueError as error:
        lines.append("  No forecast: " + (f"{error}." if wanted else "the error is already zero."))
        return numbers
    reach = size.value / largest
    caution = "This lies within the measured sizes."
    if curve.mean.min() > wanted:
        caution = (
            f"This extrapolates to {reach:,.3g} times the largest size measured, and holds only if "
            "the power law goes on: noise in the labels would end it."
        )
        caution += " So far out, it is only a guess." * int(reach > _FAR)
        caution += " The error may not be falling at all." * int(math.isinf(size.high))
        caution += _bend(curve, found.start)
    low, value, high = (
        f"{n:,.0f}" if n < 1e9 else f"{n:.1e}" for n in (size.low, size.value, size.high)
    )
    lines += [
        f"  Reaching {wanted:.3g} takes about {value} points ({low} to {high}).",
        f"  {caution}",
    ]
    return numbers | {"forecast": {"error": wanted, **asdict(size), "caution": caution}}


def _bend(curve: ck.Curve, start: int) -> str:
    """A warning if the two halves of the fitted range have clearly different slopes."""
    fitted = curve.sizes[curve.sizes >= start]
    middle = fitted[len(fitted) // 2]
    with contextlib.suppress(ValueError):  # too few sizes to tell
        early, late = curve.exponent(start, middle), curve.exponent(middle)
        if late.high < early.low:
            return " The curve is flattening, so expect to need more."
        if late.low > early.high:
            return " The curve is steepening, so fewer may do."
    return ""


def _png(found: ck.Assessment, options: argparse.Namespace) -> bytes:
    with mpl.rc_context(), warnings.catch_warnings(), io.BytesIO() as file:
        warnings.simplefilter("ignore", UserWarning)  # a glyph that the font lacks; errors of zero
        ck.plot.use_style()
        mpl.rcParams["text.usetex"] = False
        figure = Figure()
        ax = found.plot(figure.subplots())
        title = f"{options.file.name}{f': {options.target}' * bool(options.target)}"
        ax.set_title(f"{printable(title)[:60]} ({options.kernel})", parse_math=False)
        figure.savefig(file, format="png")
        return file.getvalue()
