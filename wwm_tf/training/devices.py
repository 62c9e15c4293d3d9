"""Chooses the devices, and says how to train on them."""

import dataclasses

import tensorflow as tf
from official.common import distribute_utils

from wwm_tf import files
from wwm_tf.errors import UserError, first_line
from wwm_tf.training.accumulation import Accumulation

# Positions in one part of a batch. BERT-base keeps about 1 MB for each until the backward pass.
_POSITIONS = {"CPU": 2048, "GPU": 4096, "TPU": 8192}


@dataclasses.dataclass(frozen=True)
class Tpu:
    address: str | None  # A name, a grpc:// address, or "local".
    zone: str | None = None
    project: str | None = None
    cores: int | None = None


@dataclasses.dataclass(frozen=True)
class Devices:
    strategy: tf.distribute.Strategy
    kind: str

    @classmethod
    def connect(cls, tpu: Tpu | None = None) -> "Devices":
        """The TPU if one is asked for, else all local GPUs, else the CPU."""
        if tpu:
            return cls(_tpu_strategy(tpu), "TPU")
        gpus = len(tf.config.get_visible_devices("GPU"))
        strategy = distribute_utils.get_distribution_strategy("mirrored" if gpus > 1 else "one_device", gpus)
        return cls(strategy, "GPU" if gpus else "CPU")

    def __str__(self) -> str:
        replicas = self.strategy.num_replicas_in_sync
        return f"the {self.kind}" if replicas == 1 else f"{replicas} {self.kind} replicas"

    @property
    def is_tpu(self) -> bool:
        return self.kind == "TPU"

    @property
    def static_shapes(self) -> bool:
        return self.is_tpu

    @property
    def positions(self) -> int:
        """How many one device should work on at a time, padding included."""
        return _POSITIONS[self.kind]

    def accumulation(self, parts: int | None = None) -> Accumulation:
        return Accumulation(self.positions, parts, self.static_shapes)

    def check_batch_size(self, batch_size: int, flag: str) -> None:
        if batch_size % self.strategy.num_replicas_in_sync:
            raise UserError(f"--{flag}={batch_size} is the global batch, and does not divide among {self}.")


def check_reachable(tpu: Tpu | None, paths: dict[str, str | None]) -> None:
    """A remote TPU's workers open files themselves. `paths` maps flags to their values."""
    if not tpu or tpu.address == "local":
        return
    for flag, value in paths.items():
        if value and not all(map(files.is_remote, files.split_list(value))):
            raise UserError(f"--{flag}={value}: a remote TPU cannot read this machine's disk. Use a gs:// path.")


def _tpu_strategy(tpu: Tpu) -> tf.distribute.Strategy:
    # Not through distribute_utils, which gives the resolver neither the zone nor the project.
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu.address, tpu.zone, tpu.project)
        if tpu.address != "local":
            tf.config.experimental_connect_to_cluster(resolver)
        topology = tf.tpu.experimental.initialize_tpu_system(resolver)
    except (tf.errors.OpError, ValueError, RuntimeError) as error:
        raise UserError(
            f"--use_tpu: cannot start the TPU {tpu.address} ({first_line(error)}). A TPU host needs "
            "tensorflow-tpu, installed after this package, in place of tensorflow."
        ) from None
    assignment = tpu.cores and tf.tpu.experimental.DeviceAssignment.build(topology, num_replicas=tpu.cores)
    return tf.distribute.TPUStrategy(resolver, experimental_device_assignment=assignment)
