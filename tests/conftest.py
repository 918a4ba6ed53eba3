import matplotlib as mpl
import pytest
from hypothesis import HealthCheck, settings

from tests.gpu.pretend import cuda as cuda

mpl.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_user_settings(monkeypatch):
    monkeypatch.delenv("CNTK_DATA", raising=False)
    monkeypatch.delenv("CNTK_SCALE", raising=False)


def pytest_addoption(parser):
    parser.addoption("--pretend-gpu", action="store_true", help="run as on a machine with a GPU")


@pytest.fixture(autouse=True)
def _gpu_on_request(request):
    if request.config.getoption("--pretend-gpu"):
        request.getfixturevalue("cuda")
