"""These tests use the real GPU, or else a pretend one. They need only the library and pytest."""

import matplotlib as mpl
import pytest

from tests.gpu.pretend import GPU, any_gpu

mpl.use("Agg")


@pytest.fixture
def cuda():
    with any_gpu():
        yield GPU
