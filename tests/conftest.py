import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from kdbench_suites.brain_age.simulator import simulate_cohort

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=4000)
settings.load_profile("seeded")
torch.set_num_threads(1)
# No test may publish to the server of whoever runs it.
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("KDBENCH_TEST_DATA"):
        pytest.skip("set KDBENCH_TEST_DATA to run the tests on real data")
    return Path(os.environ["KDBENCH_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def brains(tmp_path_factory):
    """The table of 20 simulated scans of 18 subjects."""
    return simulate_cohort(tmp_path_factory.mktemp("brains"), 18)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return torch.device(request.param)
