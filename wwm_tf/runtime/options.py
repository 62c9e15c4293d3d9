"""The options that choose the devices and how they compute."""

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Iterator

from wwm_tf import startup
from wwm_tf.errors import FlagError
from wwm_tf.modeling.execution import PRECISIONS
from wwm_tf.options import Need, uncompared_option

MAX_BATCH = 1 << 18
# Command lines for Google's scripts may name a TPU together with --use_tpu=false.
_TPU = Need("--use_tpu", lambda options: options.use_tpu is not None)
_NO_TPU_NAME = Need("a command without --tpu_name", lambda options: not (options.use_tpu and options.tpu_name))
_tpu_option = functools.partial(uncompared_option, None, needs=_TPU)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeviceOptions:
    use_tpu: bool | None = uncompared_option(None, "Use a TPU. Otherwise all the GPUs are used, or else the CPU.")
    tpu_name: str | None = _tpu_option("The TPU's name, its grpc:// address, or local on a TPU VM.")
    tpu_zone: str | None = _tpu_option("The TPU's zone, if it is not the zone of this machine.")
    gcp_project: str | None = _tpu_option("The TPU's project, if it is not the project of this machine.")
    master: str | None = _tpu_option("The TPU master's address, in place of --tpu_name.", needs=[_TPU, _NO_TPU_NAME])
    num_tpu_cores: int | None = _tpu_option("How many TPU cores to use. By default, all of them.", least=1)
    distribution_strategy: str | None = uncompared_option(
        None,
        "Which GPUs to use. By default, all those of the workers in TF_CONFIG, or else all those of this machine.",
        choices=["one_device", "mirrored", "multi_worker_mirrored"],
    )
    precision: str | None = uncompared_option(
        None,
        "The type of matrix products. The default is float32 on a CPU, float16 on older GPUs, and otherwise bfloat16.",
        choices=PRECISIONS,
    )
    use_xla: bool | None = uncompared_option(None, "Compile whole steps with XLA. By default it is off only on a CPU.")

    @property
    def tpu_address(self) -> str | None:
        # Without its scheme, an address would be looked up as a name.
        master = f"grpc://{self.master}" if self.master and re.fullmatch(r"[^/]+:\d+", self.master) else self.master
        address = self.tpu_name or master or os.environ.get("TPU_NAME")
        if self.use_tpu and not address:
            raise FlagError("--use_tpu needs --tpu_name. On a TPU VM, pass --tpu_name=local.")
        if self.use_tpu and (self.distribution_strategy or self.use_xla is False or self.precision == "float16"):
            raise FlagError("--use_tpu conflicts with --distribution_strategy, --nouse_xla or --precision=float16.")
        return address if self.use_tpu else None

    @contextlib.contextmanager
    def tensorflow_started(self, is_dry_run: bool = False) -> Iterator[None]:
        """Imports TensorFlow for these devices. Enter it before anything else imports TensorFlow."""
        address = None if is_dry_run else self.tpu_address
        with startup.environment(_tpu_environment(address) if address else {}):
            startup.import_tensorflow(takes_tpu=address == "local")
            yield


def _tpu_environment(address: str) -> dict[str, str]:
    """Returns the variables that TensorFlow reads as it is imported."""
    if address != "local":
        return {"TPU_NAME": address, "TPU_LOAD_LIBRARY": "0"}
    try:
        import libtpu
    except ImportError:
        return {}  # An older TPU VM, on the stream executor, needs nothing.
    return {
        "PJRT_DEVICE": "TPU",
        "NEXT_PLUGGABLE_DEVICE_USE_C_API": "true",
        "TF_PLUGGABLE_DEVICE_LIBRARY_PATH": libtpu.get_library_path(),
        "TF_XLA_FLAGS": "--tf_mlir_enable_mlir_bridge=true",
    }
