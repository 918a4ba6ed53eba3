"""Hand each py:percent chapter to nbval, which by itself collects only .ipynb files."""

import json
import os
import re
from functools import partial
from pathlib import Path
from unittest import mock

import jupytext
import nbformat
import nbval.kernel
import pytest
from jupyter_client import KernelManager
from nbval.plugin import IPyNbCell, IPyNbFile

from book._tools.execution import record_of

nbval.kernel.KernelManager = partial(KernelManager, transport_encryption="auto")
# A chapter stores no outputs to compare with: its assertions are the test.
_OPTIONS = {"check": False, "skip": False, "check_exception": False}


class Chapter(IPyNbFile):
    def collect(self):
        """A test for each code cell, and for each number that the prose computes."""
        self.nb = jupytext.read(self.path, fmt="py:percent")
        self.steps, self.passed = [], []
        for cell in self.nb.cells:
            if cell.cell_type == "code":
                self.steps.append(cell.source)
            else:
                self.steps += re.findall(r"\{eval\}`([^`]*)`", cell.source.replace("\n", " "))
        for number, source in enumerate(self.steps):
            cell = nbformat.v4.new_code_cell(source)
            yield Step.from_parent(
                self, name=f"Cell {number}", cell_num=number, cell=cell, options=_OPTIONS
            )

    def setup(self):
        with mock.patch.dict(os.environ, TQDM_DISABLE="1"):  # as when the book is built
            super().setup()

    def teardown(self):
        super().teardown()
        if os.environ.get("CNTK_CHAPTER_OUTPUTS") and len(self.passed) == len(self.steps):
            record_of(self.path).parent.mkdir(parents=True, exist_ok=True)
            record_of(self.path).write_text(json.dumps(self.passed))


class Step(IPyNbCell):
    def runtest(self):
        super().runtest()
        self.parent.passed.append({"source": self.cell.source, "outputs": self.test_outputs})


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path: Path, parent):
    """Replace the usual collectors, which would import a chapter and so run it twice."""
    collectors = yield
    if file_path.suffix == ".py" and file_path.name != "conftest.py":
        return [Chapter.from_parent(parent, path=file_path)]
    return collectors
