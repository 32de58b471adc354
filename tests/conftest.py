import pytest
from hypothesis import settings

pytest.register_assert_rewrite("harness")

from harness import VERSIONS, Lab, interpreter  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture(params=VERSIONS)
def python(request):
    return interpreter(request.param)


@pytest.fixture(params=["preempt", "stop"])
def capture(request):
    return "--capture", request.param
