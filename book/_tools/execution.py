"""A Sphinx extension that decides how a chapter's outputs are got.

Ordinarily the chapter runs, in a kernel whose traffic is encrypted. If CNTK_CHAPTER_OUTPUTS names
a folder, the outputs are those that `make test` has just left there. CI gives both commands one
new folder, so each chapter runs once and nothing can be stale.
"""

import json
import os
from pathlib import Path
from typing import Any

import myst_nb.core.execute as execute
import nbformat
from jupyter_client import KernelManager
from myst_nb.core.execute import inline
from myst_nb.core.execute.base import ExecutionError, NotebookClientBase
from sphinx.application import Sphinx


def setup(app: Sphinx) -> dict[str, bool]:
    # A warning fails the build, but on a GPU, say, this one is no fault of the chapter's.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:This large job runs in plain torch")
    # myst-nb has no setting for either.
    inline.ModifiedNotebookClient = Encrypted
    if os.environ.get("CNTK_CHAPTER_OUTPUTS"):
        execute.NotebookClientInline = Replay
    return {"parallel_read_safe": True}


def record_of(chapter: Path) -> Path:
    return Path(os.environ["CNTK_CHAPTER_OUTPUTS"], chapter.parent.name, f"{chapter.stem}.json")


class Encrypted(inline.ModifiedNotebookClient):
    def create_kernel_manager(self) -> KernelManager:
        manager = super().create_kernel_manager()
        manager.transport_encryption = "auto"
        return manager


class Replay(NotebookClientBase):
    """Answers for each cell and each {eval} in turn, if it is the one that ran at that point."""

    def start_client(self) -> None:
        if not (record := record_of(self.path)).is_file():
            raise ExecutionError(f"{self.path} did not pass `make test`: {record} is missing")
        self.steps = iter(json.loads(record.read_bytes()))
        self.notebook.metadata["language_info"] = {"name": "python", "pygments_lexer": "ipython3"}

    def code_cell_outputs(self, cell_index: int) -> tuple[None, list[Any]]:
        return None, self._outputs(self.notebook.cells[cell_index].source)

    def eval_variable(self, name: str) -> list[Any]:
        return self._outputs(name)

    def _outputs(self, source: str) -> list[Any]:
        step = next(self.steps, None)
        if step is None or step["source"].split() != source.split():
            raise ExecutionError(f"`make test` did not run this code of {self.path}:\n{source}")
        return nbformat.from_dict(step["outputs"])
