"""The seeded cases of test/c, against a plain reference, on each instruction set and GPU."""

from cluster import LONG, REAL_GPU
from programs import GPUS, check_engine


def test_the_engine_equals_the_reference():
    if REAL_GPU:
        cases, libraries = "1000" if LONG else "100", [f"build/gpusdtw_{gpu}.so" for gpu in GPUS]
    else:
        cases, libraries = "200" if LONG else "24", ["build/emulated_32.so", "build/emulated_64.so"]
    output = check_engine("build/engine_test", cases, *libraries, cells="2e6")
    assert libraries and all(f": {library}\n" in output for library in libraries)
