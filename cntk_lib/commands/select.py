"""``cntk-lib select``: rank kernels, bandwidths and ridges from the training data alone."""

import argparse

import pandas as pd
import torch

import cntk_lib as ck
from cntk_lib.cli import KERNELS
from cntk_lib.commands.job import Job
from cntk_lib.compute.inputs import whole

_SCALES = (0.25, 0.5, 1, 2, 4)  # of the median distance
_HOPEFUL = 1.2  # KARE this far below leave-one-out deserves a word


def run(options: argparse.Namespace) -> None:
    saved, table_file = options.out / "select.json", options.out / "select.csv"
    job = Job.start(options, [saved, table_file])
    targets, median = job.targets(), ck.median_distance(job.x)
    names = options.kernel or KERNELS[: 4 if job.x.ndim > 2 else 3]
    scales = options.bandwidth or [median * scale for scale in _SCALES]
    kernels = {(name, scale): job.kernel(name, scale) for name in names for scale in scales}
    order = ck.data.generator(options.seed).permutation(len(job.x))
    rows = torch.from_numpy(order[: whole(options.sample, "--sample", 2)])
    if len(rows) < len(job.x):
        job.notes.append(f"used {len(rows):,} points drawn at random; --sample changes that")
    criterion = options.criterion.replace("-", "_")
    with job.noting_warnings():
        sample = job.x[rows], targets.values[rows]
        best = ck.select([*kernels.values()], *sample, options.ridge, criterion, job.x.device)

    settings = {id(kernel): setting for setting, kernel in kernels.items()}
    ranking = [
        vars(each) | dict(zip(("kernel", "bandwidth"), settings[id(each.kernel)], strict=True))
        for each in best.ranking
    ]
    columns = ["kernel", "bandwidth", "ridge", "kare", "leave_one_out", "log_likelihood"]
    table, first = pd.DataFrame(ranking, columns=columns), ranking[0]
    if criterion == "kare" and best.ranking[0].leave_one_out > _HOPEFUL * best.risk:
        job.notes.append(
            "the winner's KARE is well below its exact leave-one-out error, and so too hopeful; "
            "--criterion leave-one-out is safer here"
        )
    baseline = float(targets.values.var(0, correction=0).mean())
    lines = [
        job.summary(targets),
        "",
        *table.to_string(index=False, float_format="{:.4g}".format).splitlines(),
        "",
        f"KARE and leave-one-out estimate the mean squared error, which is {baseline:.4g} "
        "for always answering the mean.",
        f"Best: --kernel {first['kernel']} --bandwidth {first['bandwidth']:.4g} "
        f"--ridge {first['ridge']:.3g}",
        f"Wrote {saved} and {table_file}",
    ]
    record = {"sample": len(rows), "seed": options.seed, "criterion": criterion}
    record |= {"classes": targets.classes, "baseline": baseline, "ranking": ranking}
    job.finish(record, lines, saved, {table_file: table.to_csv(index=False).encode()})
