"""Makes 1-D convolution networks fast on Qualcomm's HTP."""

from wavefold.errors import InputError, MismatchError

__version__ = "0.1.0"
__all__ = ["InputError", "MismatchError"]
