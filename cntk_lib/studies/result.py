"""`Result`: the numbers that a study produced, and their file format."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cntk_lib.core.files import write_together
from cntk_lib.curve import Curve

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Result:
    """A study's curves, with all that is needed to compute them again."""

    study: str
    scale: str
    parameters: dict[str, Any]
    seed: int
    curves: dict[str, Curve]
    #: The time that the tasks took, added up over resumed runs and over workers.
    seconds: float
    #: The command, the commit, the hardware, processor time and peak memory.
    provenance: dict[str, Any]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON. A file already there is replaced only once the new one is whole."""
        write_together({Path(path): self.to_json().encode()})

    def to_json(self) -> str:
        record = {"format_version": FORMAT_VERSION, **vars(self)}
        record["curves"] = {
            name: {"sizes": curve.sizes.tolist(), "errors": curve.errors.tolist()}
            for name, curve in record.pop("curves").items()
        }
        text = json.dumps(record, indent=1, default=_plain)
        text = re.sub(r"\n +(?=-?\d)|(?<=\d)\n +(?=\])", "", text)  # a list of numbers on one line
        return f"{text}\n"

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Result":
        try:
            record = json.loads(Path(path).read_bytes())
            if (version := record.pop("format_version")) != FORMAT_VERSION:
                raise ValueError(f"it has format {version!r}; this release reads {FORMAT_VERSION}")
            curves = {name: Curve(**curve) for name, curve in record.pop("curves").items()}
            return Result(**record, curves=curves)
        except KeyError as error:
            raise ValueError(f"{path} is not a study's result: it has no {error}") from None
        except (AttributeError, TypeError, ValueError) as error:
            raise ValueError(f"{path} cannot be read as a study's result: {error}") from None


def _plain(value: Any) -> Any:
    """Parameters may be NumPy values or ranges, which JSON does not know."""
    return value.tolist() if hasattr(value, "tolist") else list(value)
