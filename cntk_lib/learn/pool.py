"""A user's labelled rows, and random splits of them that keep copies on one side."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cntk_lib.core.inputs import ArrayLike, as_points, as_training_set
from cntk_lib.data import generator
from cntk_lib.learn.columns import Columns, as_features
from cntk_lib.learn.copies import groups
from cntk_lib.learn.encodings import Number
from cntk_lib.learn.estimator import on_cpu
from cntk_lib.learn.labels import Targets, check_range


@dataclass(frozen=True, eq=False)
class Split:
    """Row numbers. Each set of copies is one training row, with the mean of their labels."""

    train: Tensor
    labels: Tensor
    #: For each size, how many of ``train`` stand for so many rows.
    counts: list[int]
    test: Tensor


@dataclass(frozen=True, eq=False)
class Pool:
    #: The rows as `Columns` encodes them when it sees them all, and their labels.
    x: Tensor
    y: Tensor
    targets: Targets
    #: The rows as they came, if their encoding is learnt from them, and so in each split anew.
    table: pd.DataFrame | np.ndarray | None
    notes: list[str]

    @staticmethod
    def of(
        x: ArrayLike,
        y: ArrayLike,
        task: str | None,
        keep: Iterable[str],
        device: torch.device,
        signal: bool = False,
    ) -> "Pool":
        """Ids, copies of the label and rows without a label are left out for good."""
        targets = Targets.of(y, task)
        labels = np.asarray(on_cpu(y))
        flat = isinstance(x, list | tuple | range | np.ndarray | pd.Series) and np.ndim(x) < 2
        features = as_features(as_points(x, "x") if flat else x)
        columns = Columns.fit(features, labels, keep, task, signal)
        points, notes = columns.transform(features), list(columns.notes)
        if len(points) != len(labels):
            raise ValueError(f"x has {len(points)} rows but y has {len(labels)}")
        table = None
        if isinstance(features, pd.DataFrame):
            table = columns.settled(features)
            plain = all(type(each) is Number for each in columns.encodings.values())
            if signal and plain and points.shape[1] == len(columns.used):
                table = None  # no gaps, so nothing to learn; and constant columns must stay
        elif columns.flagged and isinstance(features, np.ndarray):
            table = features
        if not targets.classes and (gaps := columns.unlabelled(labels)).any():
            notes.append(f"left out {gaps.sum():,} rows whose label is a code for a gap")
            points, targets = points[~gaps], Targets.of(labels[~gaps], "regression")
            table = None if table is None else table[~gaps]
        if not (extent := float(np.ptp(points, axis=0).max())):
            raise ValueError("the points of x are all the same")
        check_range(extent, "the points of x")
        x, y = as_training_set(points, targets.values, device)
        return Pool(x, y, targets, table, notes)

    @cached_property
    def group(self) -> np.ndarray:
        """Equal for copies."""
        return groups(self.x, self.y)

    @property
    def distinct(self) -> int:
        return int(self.group.max()) + 1

    def split(self, seed: int, repeat: int, sizes: list[int], test_size: int) -> Split:
        """Without copies, these are the rows that `learning_curve` takes."""
        place = generator(seed, repeat).permutation(self.distinct).argsort()[self.group]
        order = place.argsort(kind="stable")
        place = place[order]
        # The test set ends with the last set of copies that it holds whole.
        cut = np.searchsorted(place, max(1, place[test_size]))
        rows, place = order[cut : cut + sizes[-1]], place[cut : cut + sizes[-1]] - place[cut]
        _, first, copies = np.unique(place, return_index=True, return_counts=True)
        sums = np.add.reduceat(self.y[self.indices(rows)].cpu().numpy(), first)
        return Split(
            train=self.indices(rows[first]),
            labels=torch.from_numpy(sums / copies[:, None]).to(self.y.device),
            counts=[int(place[:size][-1]) + 1 for size in sizes],
            test=self.indices(order[:cut]),
        )

    def encoded(self, train: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
        """Both sets of rows as points, by an encoding that is learnt from the first alone."""
        if self.table is None:
            return self.x[train], self.x[others]
        rows = self.table.take(torch.cat([train, others]).cpu().numpy(), axis=0)
        columns = Columns.fit(rows[: len(train)], keep=getattr(rows, "columns", ()))
        points = torch.from_numpy(columns.transform(rows)).to(self.x.device)
        return points[: len(train)], points[len(train) :]

    def indices(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(rows).to(self.x.device)
