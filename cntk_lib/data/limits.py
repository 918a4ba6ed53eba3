"""How large a user's data may be. Each limit is checked before the data are read."""

import math
from collections.abc import Sequence

MOST_NUMBERS = 2**28  # 2 GiB in float64
LARGEST_TABLE_BYTES = 2**28
MOST_COLUMNS = 2**16


def check_size(shape: Sequence[int], source: object) -> None:
    if (count := math.prod(shape)) > MOST_NUMBERS:
        raise ValueError(
            f"{source} holds {count:,} numbers, in shape {tuple(shape)}; "
            f"the limit is {MOST_NUMBERS:,}"
        )


def check_table(rows: int, columns: int, source: object) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(f"{source} has {columns:,} columns; the limit is {MOST_COLUMNS:,}")
    check_size((rows, columns), source)


def check_bytes(size: int, source: object) -> None:
    if size > LARGEST_TABLE_BYTES:
        raise ValueError(
            f"{source} has {size:,} bytes; the limit for a table is {LARGEST_TABLE_BYTES:,}. "
            "Save it as .npy"
        )
