"""Starting TensorFlow without its noise."""

import importlib
import os
import sys
from pathlib import Path


def import_tensorflow() -> None:
    """Imports TensorFlow. If its log is turned off, that goes for its first lines too.

    Its native code announces oneDNN whatever the level, and oneDNN halves a convolution's time.
    """
    if "tensorflow" in sys.modules or os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        return
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            importlib.import_module("tensorflow")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
