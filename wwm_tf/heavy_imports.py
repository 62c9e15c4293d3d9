"""What must hold while TensorFlow is imported, for the commands and for wwm_tf.load."""

import contextlib
import gc
import os
from collections.abc import Iterator


@contextlib.contextmanager
def importing_tensorflow() -> Iterator[None]:
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # TensorFlow reads it now, and leaves it off on AMD.
    was_collecting = gc.isenabled()
    gc.disable()  # It would search the same modules again and again, and find nothing.
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
