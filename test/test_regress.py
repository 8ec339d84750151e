"""pg_regress, on the files in sql/ and expected/."""

import pytest
from cluster import REAL_GPU
from programs import check_regress


@pytest.mark.parametrize("device", ["gpu"] if REAL_GPU else ["cpu", "gpu"])
def test_the_output_is_as_expected(device):
    emulator = {"GPUSDTW_BACKEND": "build/emulated_64.so"}
    check_regress(device, **emulator if device == "gpu" and not REAL_GPU else {})
