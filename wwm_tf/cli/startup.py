"""Starts TensorFlow: sets what it reads at import, and keeps its chatter from the user."""

import contextlib
import gc
import logging
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from wwm_tf import heavy_imports
from wwm_tf.cli.flags import subset

if TYPE_CHECKING:
    from wwm_tf.cli.shared_flags import DeviceFlags
    from wwm_tf.runtime.devices import Devices

_WANTS_LOGS = os.environ.get("TF_CPP_MIN_LOG_LEVEL") in ("0", "1")

_log = logging.getLogger(__name__)


def import_tensorflow(uses_gpus: bool = False, takes_tpu: bool = False) -> None:
    """Only training and prediction get the GPUs. The rest would take a running job's memory for nothing."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")  # Otherwise TensorFlow also imports Keras 3, for nothing.
    is_first = "tensorflow" not in sys.modules
    # A TPU's library may end the process, and then what it printed is all that there is to go by.
    with muted(not takes_tpu), heavy_imports.importing_tensorflow(takes_tpu):
        import tensorflow as tf

        if is_first:
            gc.freeze()  # Its modules last as long as the process, so no later collection need look at them.
        if not uses_gpus:
            tf.config.set_visible_devices([], "GPU")
    if not _WANTS_LOGS:
        tf.get_logger().setLevel(logging.ERROR)


def import_tensorflow_for_urls(*paths: str | None) -> None:
    """Reading a URL imports TensorFlow, and that too must be quiet."""
    if any("://" in path for path in paths if path) and "tensorflow" not in sys.modules:
        import_tensorflow()


def connect_devices(
    flags: "DeviceFlags", paths: dict[str, str | None], recomputes: bool = False, is_dry_run: bool = False
) -> "Devices":
    """Call it before anything else imports TensorFlow. `paths` are the flags whose files a TPU's workers open."""
    address = flags.tpu_address if not is_dry_run else None
    if address:
        _set_tpu_environment(address)
    import_tensorflow(uses_gpus=True, takes_tpu=address == "local")
    from wwm_tf.runtime import connection

    options = subset(connection.DeviceOptions, flags)
    connection.check_reachable(options, paths)
    with muted(not address):
        connected = connection.connect(options, recomputes, is_dry_run)
    if connected.kind == "CPU" and os.path.exists("/dev/nvidia0") and "CUDA_VISIBLE_DEVICES" not in os.environ:
        _log.warning("TensorFlow cannot use this machine's GPU. In the clone of wwm_tf, run: pip install '.[gpu]'")
    return connected


def _set_tpu_environment(address: str) -> None:
    """TensorFlow reads these as it is imported. A user's own settings stay."""
    settings = {"TPU_NAME": address, "TPU_LOAD_LIBRARY": "0"}
    if address == "local":
        try:
            import libtpu
        except ImportError:
            return  # An older TPU VM, on the stream executor, needs nothing.
        settings = {
            "PJRT_DEVICE": "TPU",
            "NEXT_PLUGGABLE_DEVICE_USE_C_API": "true",
            "TF_PLUGGABLE_DEVICE_LIBRARY_PATH": libtpu.get_library_path(),
            "TF_XLA_FLAGS": "--tf_mlir_enable_mlir_bridge=true",
        }
    for name, value in settings.items():
        os.environ.setdefault(name, value)


@contextlib.contextmanager
def muted(is_wanted: bool = True) -> Iterator[None]:
    """Some of TensorFlow's C++ logs ignore its log level, so standard error itself is turned away."""
    if _WANTS_LOGS or not is_wanted:
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)
