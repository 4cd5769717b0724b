"""scikit-learn's answers, many times sooner: import from `fastml` in place of `sklearn`."""

from fastml._runtime.config import config_context, get_config, set_config
from fastml._runtime.errors import FallbackError

__version__ = "0.1.0"
__all__ = ["FallbackError", "config_context", "get_config", "set_config"]
