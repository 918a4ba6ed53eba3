"""How much memory is free, and refusing work that cannot fit."""

import contextlib
import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
import psutil
import torch
from torch import Tensor

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# For each controller: its folder, its limits, and the memory that cannot be evicted.
_HIERARCHIES = {
    "": ("", ["memory.max", "memory.high"], ["anon", "shmem"]),
    "memory": ("memory", ["memory.limit_in_bytes"], ["total_rss", "total_shmem"]),
}
_FEWER = "Use fewer points: the memory grows as their square."
_CACHE_LINE = 64
_ALWAYS_FITS = 2**24  # bytes; asking the system would cost more than such a job
# Torch has a type of error for its own CUDA allocator alone.
_EXHAUSTED = re.compile("(can't allocate|not enough|out of) memory|bad_alloc|ALLOC_FAILED")


def free_bytes(device: torch.device) -> int:
    """What this process can still take: the machine may have much more."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    limited = [*_left_by_rlimits(), *_left_by_cgroups()] if sys.platform == "linux" else []
    return max(0, min([psutil.virtual_memory().available, *limited]))


def _left_by_rlimits() -> Iterator[int]:
    process = psutil.Process()
    used = process.memory_info()
    for kind, taken in [(psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)]:
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - taken


def _left_by_cgroups() -> Iterator[int]:
    """Under each limit of the process's control group, and of those above it, where SLURM's is."""
    for line in _words(_MEMBERSHIP, "\n"):
        _, controllers, group = line.split(":", 2)
        for controller in _HIERARCHIES.keys() & controllers.split(","):
            root, limits, held = _HIERARCHIES[controller]
            inside = PurePosixPath(group.lstrip("/"))
            for folder in (_CGROUPS / root / each for each in (inside, *inside.parents)):
                for limit in (word for name in limits for word in _words(folder / name)):
                    if limit.isdecimal():
                        usage = _words(folder / "memory.stat")
                        pairs = zip(usage[::2], usage[1::2], strict=True)
                        yield int(limit) - sum(int(size) for name, size in pairs if name in held)


def _words(path: Path, separator: str | None = None) -> list[str]:
    with contextlib.suppress(OSError):
        return [word for word in path.read_text().split(separator) if word]
    return []


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Turn torch's ways of running out of memory into a `MemoryError` of one line."""
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and not _EXHAUSTED.search(str(error)):
            raise
        if isinstance(error, torch.OutOfMemoryError) or str(error).startswith(("CUDA", "cu")):
            raise MemoryError(
                "The GPU ran out of memory. Use fewer points, stop other programs that use it, "
                "or choose the device 'cpu'."
            ) from None
        raise MemoryError(
            "This process ran out of memory. Use fewer points, or raise its limit."
        ) from None


def require(needed: int, device: torch.device, what: str, instead: str = _FEWER) -> None:
    """Raise `MemoryError` unless ``needed`` more bytes fit on the device."""
    if needed > _ALWAYS_FITS and needed > (free := free_bytes(device)):
        raise MemoryError(
            f"{what} needs {needed / 1e9:,.2f} GB, and {free / 1e9:,.2f} GB is free on "
            f"{device}. {instead}"
        )


def empty(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """An uninitialised tensor with the type and device of ``like``, aligned for SIMD."""
    if like.device.type != "cpu":
        return like.new_empty(shape)
    # NumPy asks Linux for huge pages and torch does not; page faults dominate cheap kernels.
    size = math.prod(shape) * like.element_size()
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return torch.from_numpy(
        raw[start : start + size].view(f"f{like.element_size()}").reshape(shape)
    )
