"""The errors that settings can cause. Importing them loads neither Numba nor scikit-learn."""


class FallbackError(RuntimeError):
    """A call needs scikit-learn's own code, and the setting `fallback="raise"` forbids that."""


class NoGpuError(RuntimeError):
    """A GPU has been asked for, and none can be used."""
