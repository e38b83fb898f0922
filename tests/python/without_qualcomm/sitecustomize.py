"""On PYTHONPATH, this hides Qualcomm's library from a child process."""

import sys

sys.modules["onnxruntime_qnn"] = None
