"""``cntk-lib select``: rank scalings, kernels, bandwidths and ridges from the training data."""

import argparse
from dataclasses import asdict

import pandas as pd

from cntk_lib.cli.job import Job, setting
from cntk_lib.core.inputs import as_device, whole
from cntk_lib.learn.pool import Pool
from cntk_lib.learn.search import choose

_HOPEFUL = 1.2  # KARE this far below leave-one-out deserves a word


def run(options: argparse.Namespace) -> None:
    saved, table_file = options.out / "select.json", options.out / "select.csv"
    sample, criterion = whole(options.sample, "--sample", 2), options.criterion.replace("-", "_")
    job = Job.start(options, [saved, table_file])
    job.targets()  # to note what is odd about the classes, or to name the file that is at fault
    pool = Pool.of(job.features, job.y, options.task, options.keep, as_device("cpu"))
    job.notes += pool.notes
    x, targets = job.on_device(pool.x, scaled=job.scaling != "none"), pool.targets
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
    if any(trial.scaling.endswith("weighted") for trial in choice.ranking):
        job.notes.append(
            "weights that were fitted to the labels flatter them, so the weighted scalings' errors "
            "are raised here, for a fair comparison; fit prints its error without that allowance"
        )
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
