"""Chooses the devices and the right settings for them, and connects to them."""

import collections
import contextlib
import importlib.metadata
import json
import logging
import os

import tensorflow as tf

from wwm_tf import startup
from wwm_tf.errors import UserError, first_line
from wwm_tf.io import files
from wwm_tf.modeling.execution import Execution
from wwm_tf.runtime.devices import Devices
from wwm_tf.runtime.options import DeviceOptions

_CORES_OF_ONE_TPU = 8

_log = logging.getLogger(__name__)


def connect(options: DeviceOptions, recomputes: bool = False, is_dry_run: bool = False) -> Devices:
    """Uses the TPU if asked to. Otherwise it uses the GPUs or CPUs of the workers in TF_CONFIG, or of this machine."""
    with startup.muted(is_dry_run or not options.tpu_address):
        gpus = prepare_devices()
    kind = "TPU" if options.tpu_address else "GPU" if gpus else "CPU"
    static_shapes = kind != "CPU" if options.use_xla is None else options.use_xla
    execution = Execution(static_shapes, options.precision or _default_precision(kind, gpus), recomputes)
    if kind == "TPU" and not is_dry_run:
        return Devices(_tpu_strategy(options), kind, execution)
    if kind == "CPU" and os.path.exists("/dev/nvidia0") and "CUDA_VISIBLE_DEVICES" not in os.environ:
        _log.warning("TensorFlow cannot use this machine's GPU. In the clone of wwm_tf, run: pip install '.[gpu]'")
    with startup.muted():
        strategy, assumed_replicas = _strategy(options, len(gpus), is_dry_run)
        devices = Devices(strategy, kind, execution, assumed_replicas, _has_xla())
    if devices.compiles_steps:
        devices.check_has_xla("--use_xla")
    return devices


def prepare_devices() -> list[tf.config.PhysicalDevice]:
    """Returns the visible GPUs. Call it before TensorFlow's first operation. It applies to the whole process."""
    # Otherwise float32 products keep only 10 bits of mantissa on recent GPUs, and 7 on a TPU.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    gpus = tf.config.get_visible_devices("GPU")
    # Otherwise TensorFlow takes nearly all of each GPU's memory at once. A program that has already used or
    # configured its GPUs keeps its own settings.
    with contextlib.suppress(RuntimeError, ValueError):
        for gpu in gpus:
            tf.config.experimental.set_memory_growth(gpu, True)
    return gpus


def check_reachable(options: DeviceOptions, paths: dict[str, str | None]) -> None:
    """Refuses local paths for a remote TPU, whose workers open files themselves. `paths` maps flags to values."""
    if options.tpu_address in (None, "local"):
        return
    for flag, value in paths.items():
        if value and not all(map(files.is_remote, files.split_list(value))):
            raise UserError(f"--{flag}={value}: a remote TPU cannot read this machine's disk. Use a gs:// path.")


def _default_precision(kind: str, gpus: list[tf.config.PhysicalDevice]) -> str:
    if kind != "GPU":
        return "bfloat16" if kind == "TPU" else "float32"
    oldest = min(tf.config.experimental.get_device_details(gpu).get("compute_capability", (0, 0)) for gpu in gpus)
    # NVIDIA's tensor cores need compute capability 7 for float16, and 8 for bfloat16.
    return "bfloat16" if oldest >= (8, 0) else "float16" if oldest >= (7, 0) else "float32"


def _strategy(options: DeviceOptions, gpus: int, is_dry_run: bool) -> tuple[tf.distribute.Strategy, int | None]:
    """Returns the strategy for GPUs or CPUs. A dry run gets the default one, and the number of replicas to assume."""
    if options.tpu_address:
        return tf.distribute.get_strategy(), options.num_tpu_cores or _CORES_OF_ONE_TPU
    name = options.distribution_strategy
    workers = _workers_in_tf_config() if name in (None, "multi_worker_mirrored") else 0
    if name == "multi_worker_mirrored" and not workers:
        raise UserError("--distribution_strategy=multi_worker_mirrored needs TF_CONFIG, which names the workers.")
    name = name or ("multi_worker_mirrored" if workers > 1 else "mirrored" if gpus > 1 else "one_device")
    used_gpus = min(gpus, 1) if name == "one_device" else gpus
    if is_dry_run:
        return tf.distribute.get_strategy(), max(workers, 1) * max(used_gpus, 1)
    local = [f"GPU:{index}" for index in range(used_gpus)] or ["CPU:0"]
    if name == "one_device":
        return tf.distribute.OneDeviceStrategy(*local), None
    if name == "mirrored":
        return tf.distribute.MirroredStrategy(local), None
    _log.info("Waiting for all %d workers.", workers)
    try:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    except (tf.errors.OpError, ValueError) as error:
        raise UserError(f"TF_CONFIG: cannot start this worker ({first_line(error)}).") from None
    # Our batches are always full. Allowing for partial ones would make their shapes dynamic.
    strategy.extended.experimental_enable_get_next_as_optional = False
    return strategy, None


def _has_xla() -> bool:
    """XLA logs its first compilation at any log level, so call this while standard error is muted."""
    try:
        tf.function(lambda: tf.ones([]) + 1, jit_compile=True, autograph=False)()
    except tf.errors.OpError:
        if not _is_tpu_build():
            raise
        return False
    return True


def _is_tpu_build() -> bool:
    return any(True for _ in importlib.metadata.distributions(name="tensorflow-tpu"))


def _workers_in_tf_config() -> int:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster = config.get("cluster", {})
        if cluster and (cluster.keys() - {"chief", "worker"} or "index" not in config["task"]):
            raise KeyError
        return sum(map(len, cluster.values()))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError(
            'TF_CONFIG must be JSON such as {"cluster": {"worker": ["a:2222", "b:2222"]}, '
            '"task": {"type": "worker", "index": 0}}, with only workers and at most one chief.'
        ) from None


def _tpu_strategy(options: DeviceOptions) -> tf.distribute.Strategy:
    address, cores = options.tpu_address, options.num_tpu_cores
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(address, options.tpu_zone, options.gcp_project)
        if address != "local":
            tf.config.experimental_connect_to_cluster(resolver)
        topology = tf.tpu.experimental.initialize_tpu_system(resolver)
    except (tf.errors.OpError, ValueError, RuntimeError) as error:
        hint = "" if _is_tpu_build() else " A TPU host needs tensorflow-tpu in place of tensorflow: run make tpu."
        raise UserError(f"--use_tpu: cannot start the TPU {address} ({first_line(error)}).{hint}") from None
    try:
        assignment = cores and tf.tpu.experimental.DeviceAssignment.build(topology, num_replicas=cores)
    except ValueError as error:
        raise UserError(f"--num_tpu_cores={cores}: {first_line(error)}") from None
    strategy = tf.distribute.TPUStrategy(resolver, experimental_device_assignment=assignment)
    hosts = collections.Counter(tf.DeviceSpec.from_string(name).task for name in strategy.extended.worker_devices)
    if len(set(hosts.values())) > 1:  # Each host reads an equal share of a batch.
        raise UserError(f"--num_tpu_cores={cores} gives the TPU's hosts unequal numbers of cores. Try a power of two.")
    return strategy
