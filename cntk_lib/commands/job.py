"""What the commands on a user's data share: reading it, naming kernels, and reporting."""

import argparse
import contextlib
import json
import math
import sys
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import cntk_lib as ck
from cntk_lib.cli import KERNELS, printable
from cntk_lib.compute.files import check_writable, write_together
from cntk_lib.compute.inputs import as_device, as_points
from cntk_lib.data.tables import quoted
from cntk_lib.learn.labels import Targets, check_range

FORMAT_VERSION = 1
_UNEVEN = 30  # columns whose spreads differ by more hardly share a distance
_FAR_OUT = 1e5  # so many spreads from zero, float32 keeps two digits of a difference


@dataclass
class Job:
    options: argparse.Namespace
    x: Tensor
    y: np.ndarray | None
    notes: list[str]

    @staticmethod
    def start(options: argparse.Namespace, outputs: list[Path], labelled: bool = True) -> "Job":
        device = as_device(options.device)
        for output in outputs:
            check_writable(output.parent)
            for source in filter(None, [options.file, options.labels]):
                if output.exists() and source.exists() and output.samefile(source):
                    raise ValueError(f"the result would overwrite {source}: give another --out")
        data = ck.data.read_dataset(
            options.file,
            options.target,
            labels=options.labels,
            shape=options.shape,
            ignore=options.ignore,
            decimal=options.decimal,
            classes=options.task == "classification" or not labelled,
            labelled=labelled,
        )
        x, notes = torch.from_numpy(data.x), data.notes
        if x.ndim == 4 and x.shape[3] <= 4 < x.shape[1]:
            x = x.permute(0, 3, 1, 2).contiguous()
            notes.append("took the last axis for the colour channels")
        spread, extent = x.std(0, correction=0), x.amax(0) - x.amin(0)
        varies = extent > 0
        check_range(float(extent.max()), f"the points of {options.file}")
        if labelled and len(x) > 1 and not varies.any():
            raise ValueError(f"the points of {options.file} are all the same")
        if options.standardise:
            x = (x - x.mean(0)) / spread.where(varies, 1)
        elif x.ndim == 2 and varies.any() and spread.max() > _UNEVEN * spread[varies].min():
            ratio = spread.max() / spread[varies].min()
            notes.append(
                f"the columns' spreads differ {ratio:,.0f}-fold, so the widest rule the distances; "
                "if their units differ, give --standardise"
            )
        if options.float32 and (x.mean(0).abs() > _FAR_OUT * x.std(0, correction=0))[varies].any():
            notes.append(
                "--float32 rounds away much of a coordinate that lies far from zero; "
                "--standardise prevents that"
            )
        x = as_points(x.float() if options.float32 else x, str(options.file), device)
        return Job(options, x, data.y, notes)

    def targets(self) -> Targets:
        try:
            targets = Targets.of(self.y, self.options.task)
        except ValueError as error:
            raise ValueError(f"{self.options.labels or self.options.file}: {error}") from None
        classes = targets.classes or {}
        if lone := [name for name, count in classes.items() if count == 1]:
            self.notes.append(f"classes with a single point: {', '.join(map(quoted, lone[:5]))}")
        if len({name.casefold() for name in classes}) < len(classes):
            self.notes.append("some classes differ only in letter case, and were kept apart")
        return targets

    def kernel(self, name: str, scale: float) -> ck.Kernel:
        if name not in KERNELS:
            raise ValueError(f"there is no kernel {name!r}; choose from {', '.join(KERNELS)}")
        families = {"laplace": ck.Laplace, "gaussian": ck.Gaussian, "ntk": ck.ReluNTK}
        base = families[name.removeprefix("conv-")](scale)
        return base.averaged(ck.Shifts(min(2, self.x.ndim - 1))) if "conv-" in name else base

    def chosen_kernel(self) -> tuple[ck.Kernel, dict[str, Any]]:
        """The kernel that --kernel and --bandwidth name, and its entries in the record."""
        name, given = self.options.kernel, self.options.bandwidth
        scale = ck.median_distance(self.x) if given is None else given
        return self.kernel(name, scale), {"kernel": name, "bandwidth": scale}

    @contextlib.contextmanager
    def noting_warnings(self) -> Iterator[None]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
        self.notes.extend(dict.fromkeys(str(warning.message) for warning in caught))

    def summary(self, targets: Targets | None = None) -> str:
        text = f"{len(self.x):,} points of shape {tuple(self.x.shape[1:])}"
        if targets is None:
            return text
        if targets.classes is None:
            return f"{text}, with real labels"
        listed = [f"{quoted(name)} ({count})" for name, count in targets.classes.items()]
        more = ", …" * (len(listed) > 10)
        return f"{text}, in {len(listed)} classes: {', '.join(listed[:10])}{more}"

    def finish(
        self,
        numbers: dict[str, Any],
        lines: list[str],
        saved: Path | None = None,
        beside: dict[Path, bytes] | None = None,
    ) -> None:
        """Save the record and the files beside it, all or none. Print either it or the lines."""
        record = {
            "format_version": FORMAT_VERSION,
            "points": len(self.x),
            "shape": list(self.x.shape[1:]),
            "standardised": self.options.standardise,
            **numbers,
        }
        text = json.dumps(_plain(record), indent=1, allow_nan=False)
        if saved:
            noted = json.dumps(_plain(record | {"notes": self.notes}), indent=1, allow_nan=False)
            write_together({saved: f"{noted}\n".encode(), **(beside or {})})
        for note in self.notes:
            print(_wrapped(f"Note: {note}"), file=sys.stderr)
        encoding = sys.stdout.encoding or "utf-8"
        report = "\n".join(map(_wrapped, lines)).encode(encoding, "backslashreplace")
        print(text if self.options.json else report.decode(encoding))


def _wrapped(line: str) -> str:
    return textwrap.fill(
        printable(line), 88, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def _plain(value: Any) -> Any:
    """JSON has no arrays of NumPy's, and no infinity or NaN: those two become null."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
