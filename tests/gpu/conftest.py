"""These tests use the real GPU, or else a pretend one. They need only the library and pytest."""

import matplotlib as mpl

from tests.gpu.pretend import cuda as cuda

mpl.use("Agg")
