"""``cntk-lib select``: rank scalings, kernels, bandwidths and ridges from the training data."""

import argparse
from dataclasses import asdict

import pandas as pd

from cntk_lib.cli.job import Job, setting
from cntk_lib.core.inputs import whole
from cntk_lib.learn.columns import Columns
from cntk_lib.learn.search import choose

_HOPEFUL = 1.2  # KARE this far below leave-one-out deserves a word


def run(options: argparse.Namespace) -> None:
    saved, table_file = options.out / "select.json", options.out / "select.csv"
    sample, criterion = whole(options.sample, "--sample", 2), options.criterion.replace("-", "_")
    job = Job.start(options, [saved, table_file])
    columns = Columns.fit(job.features, job.y, options.keep)
    job.notes += columns.notes
    if options.task != "classification" and (absent := columns.unlabelled(job.y)).any():
        job.notes.append(f"left out {absent.sum():,} rows whose label is a code for a gap")
        job.features, job.y = job.features[~absent], job.y[~absent]
    x = job.on_device(columns.transform(job.features), scaled=job.scaling != "none")
    if (x == x[0]).all():
        raise ValueError(f"the points of {options.file} are all the same")
    targets = job.targets()
    with job.noting_warnings():
        choice = choose(
            *(x, targets.values, options.kernel, options.bandwidth, options.ridge, job.scaling),
            criterion=criterion,
            sample=sample,
            seed=options.seed,
            device=x.device,
        )
    job.notes += choice.notes
    if criterion == "kare" and choice.best.leave_one_out > _HOPEFUL * choice.best.kare:
        job.notes.append(
            "the winner's KARE is well below its exact leave-one-out error, and so too hopeful; "
            "--criterion leave-one-out is safer here"
        )
    ranking = [asdict(trial) for trial in choice.ranking]
    table = pd.DataFrame(ranking)
    table["scaling"] = table.pop("scaling")  # last, so that select.csv keeps its order
    baseline = float(targets.values.var(0, correction=0).mean())
    lines = [
        job.summary(targets),
        "",
        *table.to_string(index=False, float_format="{:.4g}".format).splitlines(),
        "",
        f"KARE and leave-one-out estimate the mean squared error, which is {baseline:.4g} "
        "for always answering the mean.",
        f"Best: {setting(choice.best)}",
        f"Wrote {saved} and {table_file}",
    ]
    record = {"sample": len(choice.examples.x), "seed": options.seed, "criterion": criterion}
    record |= {"classes": targets.classes, "baseline": baseline, "ranking": ranking}
    job.finish(record, lines, saved, {table_file: table.to_csv(index=False).encode()})
