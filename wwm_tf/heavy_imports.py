"""The settings under which TensorFlow is imported, both by the commands and by wwm_tf.load."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator

# TensorFlow reads these as it is imported. A user's own settings stay.
_SETTINGS = {
    "TF_ENABLE_ONEDNN_OPTS": "1",  # It is off by default on AMD processors.
    # The TPU builds read gs:// files in blocks of 512 MiB, into a cache of 160 GiB. With zero, a read fetches only
    # the bytes that it asks for, and our readers have their own buffers.
    "GCS_READ_CACHE_BLOCK_SIZE_MB": "0",
    "GCS_READ_CACHE_MAX_SIZE_MB": "0",
}
_LOAD_LIBTPU = "TPU_LOAD_LIBRARY"


@contextlib.contextmanager
def importing_tensorflow(takes_tpu: bool = False) -> Iterator[None]:
    """Import TensorFlow inside this. Only one process can hold a TPU, and a TPU build takes it at import."""
    for name, value in _SETTINGS.items():
        os.environ.setdefault(name, value)
    with contextlib.ExitStack() as cleanup:
        if not takes_tpu and _LOAD_LIBTPU not in os.environ and "tensorflow" not in sys.modules:
            os.environ[_LOAD_LIBTPU] = "0"
            cleanup.callback(os.environ.pop, _LOAD_LIBTPU)  # A child process may want the TPU.
        if gc.isenabled():
            gc.disable()  # It would search the same modules again and again, and find nothing.
            cleanup.callback(gc.enable)
        yield
