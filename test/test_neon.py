"""The engine's cases for NEON, under qemu unless this is an Arm machine."""

import platform

from cluster import LONG
from programs import check_engine

QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "build/engine_test_arm64"]


def test_neon_equals_the_reference():
    program = ["build/engine_test"] if platform.machine() == "aarch64" else QEMU
    output = check_engine(*program, "40" if LONG else "8", cells="5e5", ENGINE_TEST_FASTEST="1")
    assert ": neon\n" in output.lower()
