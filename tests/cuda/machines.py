"""What stands in for a GPU, if anything does, and how large a test it can bear."""

import pytest

import fastml
from fastml._cuda import IS_SIMULATED
from fastml._cuda.memory import xp

IS_EMULATED = hasattr(xp, "traffic")
compiled_only = pytest.mark.skipif(IS_SIMULATED, reason="the simulator has no CuPy, and is too slow")
emulated_only = pytest.mark.skipif(not IS_EMULATED, reason="it reads the emulator's records")


def either(simulated, compiled):
    return simulated if IS_SIMULATED else compiled


def on_cpu():
    return fastml.config_context(device="cpu")
