"""Thesis Fig. 4.6: the parity of translated digits, by a support vector machine."""

from typing import Any

import torch
from matplotlib.figure import Figure

from cntk_lib.core.inputs import as_sizes, positive
from cntk_lib.curve import Curve
from cntk_lib.jobs.task import Task
from cntk_lib.learn.svm import svm_errors
from cntk_lib.studies import mnist_regression
from cntk_lib.studies.curves import row
from cntk_lib.studies.pool import repeated_tasks
from cntk_lib.studies.result import Result
from cntk_lib.studies.study import Study


def plan(sizes: list[int], C: float, **setting: Any) -> list[Task]:
    flops = 2000 * sum(p * p for p in as_sizes(sizes))
    return repeated_tasks(measure, flops, sizes=sizes, C=positive(C, "C"), **setting)


def measure(name: str, sizes: list[int], device: torch.device, **setting: Any) -> dict[str, Curve]:
    return {name: row(sizes, *svm_errors(sizes=sizes, **setting))}


def draw(result: Result) -> Figure:
    figure = mnist_regression.draw(result)
    figure.axes[0].set(ylabel="fraction misclassified")
    return figure


SUMMARY = "Parity of translated MNIST digits by a support vector machine (thesis Fig. 4.6)"
# The pool, sizes and splits are those of the regression study, so the two compare run by run.
SCALES = {name: {**scale, "C": 1e4} for name, scale in mnist_regression.SCALES.items()}
STUDY = Study(SUMMARY, SCALES, plan, mnist_regression.report, draw)
