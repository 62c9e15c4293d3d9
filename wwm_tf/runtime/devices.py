"""The devices of a run, how a model is computed on them, and how their workers communicate."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.runtime.accumulation import Accumulation

# The most positions that one device works on at a time. A CPU gains nothing from more.
_POSITIONS = {"CPU": 2048, "GPU": 16384, "TPU": 16384}
_ACTIVATION_BYTES = 4.5e9  # With this limit, BERT-large and its optimizer state still fit a device of 16 GB.


@dataclasses.dataclass(frozen=True)
class Devices:
    strategy: tf.distribute.Strategy
    kind: str
    execution: Execution = PLAIN
    assumed_replicas: int | None = None  # A dry run connects to no device, and assumes this number of replicas.
    has_xla: bool = True  # Whether this machine can compile steps. A TPU build can do so only for a real TPU.
    most_positions: int | None = None  # A head may need a lower limit than the device's own.

    def __str__(self) -> str:
        where = f"the {self.kind}" if self.replicas == 1 else f"{self.replicas} {self.kind} replicas"
        workers = f" of {self.workers} workers" if self.workers > 1 else ""
        precision = "" if self.execution.precision == "float32" else f" in {self.execution.precision}"
        return where + workers + precision + (" with XLA" if self.compiles_steps else "")

    @property
    def replicas(self) -> int:
        return self.assumed_replicas or self.strategy.num_replicas_in_sync

    @property
    def is_tpu(self) -> bool:
        return self.kind == "TPU"

    @property
    def compiles_steps(self) -> bool:
        """Whether we must ask XLA to compile the steps. TPUStrategy compiles them by itself."""
        return self.execution.static_shapes and not self.is_tpu

    @property
    def positions(self) -> int:
        return min(_POSITIONS[self.kind], self.most_positions or _POSITIONS[self.kind])

    def for_model(self, description: Description) -> "Devices":
        head, length = description.settings.head, description.settings.max_seq_length
        return dataclasses.replace(self, most_positions=head.most_positions(length)) if head and length else self

    def bytes_per_position(self, config: BertConfig, length: int) -> int:
        """Estimates the size of the activations that are kept for the backward pass."""
        size = 4 if self.execution.precision == "float32" else 2
        # The layer's input, query, key, value, attention's result, and the inputs and outputs of LayerNorm and GELU.
        numbers = 8 * config.hidden_size + 2 * config.intermediate_size
        numbers += 2 * config.num_attention_heads * length  # The attention weights, before and after dropout.
        numbers += sum(variant.extra_activations(config.hidden_size, length) for variant in config.variants)
        if self.execution.recomputes:
            return size * (config.num_hidden_layers * config.hidden_size + 2 * numbers)
        return size * (config.num_hidden_layers + 1) * numbers  # The heads and the gradients count as one layer.

    def accumulation(
        self, config: BertConfig, length: int, micro_batches: int | None = None, is_coupled: bool = False
    ) -> Accumulation:
        """A coupled loss takes as much as fits the memory, because a batch that is split is computed twice."""
        positions = max(_POSITIONS.values()) if is_coupled else self.positions
        least, each = self.positions if self.kind == "CPU" else length, self.bytes_per_position(config, length)
        while positions * each > _ACTIVATION_BYTES and positions > least:
            positions //= 2
        # On a CPU, padding costs only attention, but each further micro-batch costs a pass over all the gradients.
        padding_factor = 2 if self.kind == "CPU" and (self.most_positions or math.inf) >= 2 * positions else 1
        return Accumulation(positions, micro_batches, self.execution.static_shapes, padding_factor)

    def check_batch_size(self, batch_size: int, flag: str) -> None:
        if batch_size % (count := self.replicas):
            raise UserError(f"--{flag}={batch_size} is the global batch, and does not divide among {count} replicas.")

    def check_has_xla(self, purpose: str) -> None:
        if not self.has_xla and not self.is_tpu:
            raise UserError(
                f"{purpose} needs XLA, which tensorflow-tpu has only for the TPU. Pass --use_tpu --tpu_name=local, "
                "or use an environment with plain TensorFlow."
            )

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return tf.function(function, jit_compile=True, autograph=False) if self.compiles_steps else function

    def on_replica(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps `function` for strategy.run, which would compile all replicas as one if it saw a compiled function."""
        compiled = self.compiled(function)
        # No step branches on a tensor, so AutoGraph would only spend seconds rewriting all the code that it calls.
        return tf.autograph.experimental.do_not_convert(lambda *arguments: compiled(*arguments))

    @property
    def is_mirrored(self) -> bool:
        return isinstance(self.strategy, tf.distribute.MirroredStrategy | tf.distribute.MultiWorkerMirroredStrategy)

    @property
    def workers(self) -> int:
        """The number of processes, each of which runs this whole program."""
        if not isinstance(self.strategy, tf.distribute.MultiWorkerMirroredStrategy):
            return 1
        return self.replicas // len(self.strategy.extended.worker_devices)

    @property
    def is_chief(self) -> bool:
        return self.workers == 1 or self.strategy.extended.should_checkpoint

    def sum_over_workers(self, value: Any) -> np.ndarray:
        """Returns the sum of all the workers' values. Every worker must call this at the same point."""
        value = np.asarray(value)
        if self.workers == 1:
            return value

        def share_of(context: tf.distribute.experimental.ValueContext) -> tf.Tensor:
            is_first_of_its_worker = context.replica_id_in_sync_group % (self.replicas // self.workers) == 0
            return tf.constant(value if is_first_of_its_worker else np.zeros_like(value))

        shares = self.strategy.experimental_distribute_values_from_function(share_of)
        return np.asarray(self.strategy.reduce("SUM", shares, axis=None))

    def concatenate_over_workers(self, rows: np.ndarray) -> np.ndarray:
        """Joins the workers' rows in the order of their replicas. Every worker must have the same number of rows."""
        if self.workers == 1:
            return rows
        replicas = self.strategy.experimental_distribute_values_from_function(lambda at: at.replica_id_in_sync_group)
        worker = self.strategy.experimental_local_results(replicas)[0] * self.workers // self.replicas
        shares = [rows if other == worker else np.zeros_like(rows) for other in range(self.workers)]
        return self.sum_over_workers(np.concatenate(shares))

    def from_chief(self, value: Any) -> np.ndarray:
        return self.sum_over_workers(value if self.is_chief else np.zeros_like(value))

    def share(self, variables: Iterable[tf.Variable]) -> None:
        """Gives every worker the chief's values, so that only the chief needs to see the output folder."""
        for variable in variables if self.workers > 1 else ():
            variable.assign(self.from_chief(variable.numpy()))
