"""``cntk-lib gram``: write a Gram matrix block by block, so that it need not fit in memory."""

import argparse
import shutil
from pathlib import Path

import numpy as np
import torch
from numpy.lib import format as npy
from torch import Tensor

from cntk_lib.commands.job import Job
from cntk_lib.compute.files import remove_abandoned, replacing
from cntk_lib.compute.tiles import progress, spans
from cntk_lib.kernels.base import Kernel

BLOCK = 4096


def run(options: argparse.Namespace) -> None:
    path = options.out if options.out.suffix.lower() == ".npy" else options.out / "gram.npy"
    job = Job.start(options, [path], labelled=False)
    kernel, record = job.chosen_kernel()
    with job.noting_warnings():
        write_gram(kernel, job.x, path)
    job.finish(record, [job.summary(), f"Wrote the Gram matrix of {kernel} to {path}"])


@torch.no_grad()
def write_gram(kernel: Kernel, x: Tensor, path: Path) -> None:
    n, size = len(x), x.element_size()
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    remove_abandoned(path.parent)  # before the free space is counted
    if (needed := n * n * size) > (free := shutil.disk_usage(folder).free):
        raise OSError(
            f"a {n:,} × {n:,} Gram matrix needs {needed / 1e9:,.2f} GB of disk, and {folder} has "
            f"{free / 1e9:,.2f} GB free; --float32 halves a float64 one"
        )
    header = {"descr": np.dtype(f"f{size}").str, "fortran_order": False, "shape": (n, n)}
    blocks = spans(n, BLOCK)
    pairs = [(rows, cols) for k, rows in enumerate(blocks) for cols in blocks[: k + 1]]
    # Plain writes, since a memory map would answer a full disk with a crash.
    with replacing(path) as file, progress(len(pairs), "Gram matrix", "blocks") as bar:
        npy.write_array_header_1_0(file, header)
        origin = file.tell()

        def put(block: Tensor, top: int, left: int) -> None:
            for row, values in enumerate(block.contiguous().cpu().numpy(), top):
                file.seek(origin + (row * n + left) * size)
                file.write(values.data)

        for rows, cols in pairs:
            block = kernel(x[rows], None if rows == cols else x[cols])
            put(block, rows.start, cols.start)
            if rows != cols:
                put(block.T, cols.start, rows.start)
            bar.update()
