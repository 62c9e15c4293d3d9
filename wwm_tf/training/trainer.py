"""The training step and the evaluation step, for any objective, on any devices."""

import dataclasses
import functools
from typing import cast

import tensorflow as tf

from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch
from wwm_tf.runtime.accumulation import Accumulation
from wwm_tf.runtime.devices import Devices
from wwm_tf.training.objective import CoupledObjective, Objective, means
from wwm_tf.training.optimizers import BertOptimizer

CLIP_NORM = 1.0

Totals = dict[str, tf.Tensor]
Coupling = tuple[tf.Tensor, Batch]  # The representations and the features of the whole global batch.


@dataclasses.dataclass(eq=False)
class Trainer:
    """Runs training steps. Create it in the strategy's scope."""

    objective: Objective
    optimizer: BertOptimizer
    batches: tf.distribute.DistributedDataset
    accumulation: Accumulation
    seed: int
    devices: Devices

    def __post_init__(self) -> None:
        devices = self.devices
        devices.check_has_xla("Training on the CPU")  # The optimizer's update is always compiled.
        self._run = tf.function(self._many_steps if devices.is_tpu else self._one_step, autograph=False)
        # Mirrored replicas add up their gradients in the middle of a step, which a compiled function cannot do. So
        # only the parts of their step are compiled.
        self._step = self.replica_step if devices.is_mirrored else devices.compiled(self.replica_step)
        compiled = devices.compiled if devices.is_mirrored else lambda function: function
        self._gradients, self._represent = compiled(self._own_gradients), compiled(self._representations)
        # Each replica adds up its own losses, tokens and steps. Reading the variable sums over the replicas.
        on_read, summed = tf.VariableSynchronization.ON_READ, tf.VariableAggregation.SUM
        self._totals = tf.Variable(tf.zeros([3]), trainable=False, synchronization=on_read, aggregation=summed)

    def train(self, steps: int) -> dict[str, float]:
        """Runs the next steps, and returns their mean "loss" and their number of "tokens"."""
        self._totals.assign(tf.zeros([3]))
        if self.devices.is_tpu:  # A TPU would idle between calls from Python, so the loop is part of the graph.
            self._run(self._iterator, tf.constant(steps))
        else:
            for _ in range(steps):
                self._run(self._iterator)
        losses, tokens, counted_steps = self._totals.numpy().tolist()
        return {"loss": losses / counted_steps * self.devices.replicas, "tokens": tokens}

    @functools.cached_property
    def _iterator(self) -> tf.distribute.DistributedIterator:
        return iter(self.batches)

    def _one_step(self, iterator: tf.distribute.DistributedIterator) -> None:
        self.devices.strategy.run(self._step, args=(next(iterator),))

    def _many_steps(self, iterator: tf.distribute.DistributedIterator, steps: tf.Tensor) -> None:
        def step(done: tf.Tensor) -> tuple[tf.Tensor]:
            self._one_step(iterator)
            return (done + 1,)

        tf.while_loop(lambda done: done < steps, step, (tf.constant(0),))

    @tf.autograph.experimental.do_not_convert  # For the same reason as in `Devices.on_replica`.
    def replica_step(self, batch: Batch) -> None:
        replica, summing = tf.distribute.get_replica_context(), None
        # Every micro-batch divides by the whole batch's counts, so that their gradients simply add up.
        counts = replica.all_reduce("SUM", self.objective.counts(batch))
        index, coupling = replica.replica_id_in_sync_group, None
        if isinstance(self.objective, CoupledObjective):
            batch, coupling = self._coupling(batch, replica)
        loss, gradients = self._gradients(batch, counts, coupling, index, self.optimizer.loss_scale())
        if self.devices.kind == "GPU" and self.devices.workers > 1:  # By default they use no NCCL, and one buffer.
            summing = tf.distribute.experimental.CommunicationOptions(bytes_per_pack=64 << 20, implementation="NCCL")
        # If the norm is not finite, every gradient comes back as NaN.
        gradients, _ = tf.clip_by_global_norm(replica.all_reduce("SUM", gradients, summing), CLIP_NORM)
        self.optimizer.apply(gradients)
        tokens = tf.cast(tf.reduce_sum(batch["input_mask"]), tf.float32)
        self._totals.assign_add(tf.stack([loss, tokens, 1.0]))

    def _coupling(self, batch: Batch, replica: tf.distribute.ReplicaContext) -> tuple[Batch, Coupling]:
        """Runs the first pass of gradient caching (Gao et al. 2021). The batch gains each example's "global_row"."""
        rows, index = batch["input_mask"].shape[0], replica.replica_id_in_sync_group
        own = (self._represent(batch, index), batch)

        def with_shape(share: tf.Tensor, whole: tf.Tensor) -> tf.Tensor:  # Gathering loses the static shapes.
            return tf.ensure_shape(whole, [rows * replica.num_replicas_in_sync, *share.shape[1:]])

        coupling = tf.nest.map_structure(with_shape, own, replica.all_gather(own, axis=0))
        return batch | {"global_row": index * rows + tf.range(rows)}, coupling

    def _representations(self, batch: Batch, replica: tf.Tensor) -> tf.Tensor:
        """Computes the representations with the same micro-batches and dropout as the second pass."""
        objective, (rows, *group, _) = cast(CoupledObjective, self.objective), batch["input_mask"].shape
        zeros = tf.zeros([rows, *group, objective.representation_size])

        def in_place(micro_batch: Batch, first_row: tf.Tensor) -> tf.Tensor:
            keys = DropoutKeys(self.seed, self.optimizer.iterations, replica, first_row)
            return tf.scatter_nd(micro_batch["row"][:, None], objective.representations(micro_batch, keys), zeros.shape)

        # If one micro-batch is the whole global batch, the second pass needs nothing from this one.
        is_alone = self.devices.replicas == 1
        return self.accumulation.total(in_place, batch | {"row": tf.range(rows)}, zeros, only_if_split=is_alone)

    def _loss(self, micro_batch: Batch, counts: Totals, keys: DropoutKeys, coupling: Coupling | None) -> tf.Tensor:
        if coupling is None:
            return means(self.objective.sums(micro_batch, keys), counts)["loss"]
        # This is the whole batch's loss, whose gradient flows only through this micro-batch's examples.
        objective, (cached, whole), rows = cast(CoupledObjective, self.objective), coupling, micro_batch["global_row"]
        own = objective.representations(micro_batch, keys)
        loss = objective.coupled_loss(tf.tensor_scatter_nd_update(cached, rows[:, None], own), whole)
        share = tf.cast(tf.size(rows), tf.float32) / cached.shape[0]  # So that the micro-batches' values add up to it.
        return loss - tf.stop_gradient((1 - share) * loss)

    def _own_gradients(
        self, batch: Batch, counts: Totals, coupling: Coupling | None, replica: tf.Tensor, scale: tf.Tensor | None
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Returns one replica's share of the loss and of its gradients."""
        variables = list(self.optimizer.trained)

        def loss_and_gradients(micro_batch: Batch, first_row: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
            keys = DropoutKeys(self.seed, self.optimizer.iterations, replica, first_row)
            with tf.GradientTape() as tape:
                loss = self._loss(micro_batch, counts, keys, coupling)
            gradients = tape.gradient(loss, variables, output_gradients=scale, unconnected_gradients="zero")
            return loss, [tf.convert_to_tensor(gradient) for gradient in gradients]

        zeros = (tf.zeros([]), [tf.zeros(variable.shape) for variable in variables])
        loss, gradients = self.accumulation.total(loss_and_gradients, batch, zeros)
        return loss, gradients if scale is None else [gradient / scale for gradient in gradients]


@dataclasses.dataclass(eq=False)
class Evaluator:
    """Computes an objective's metrics on the first batches of a data set. It can be called many times."""

    objective: Objective
    batches: tf.distribute.DistributedDataset
    accumulation: Accumulation
    devices: Devices

    def __post_init__(self) -> None:
        self._run = tf.function(self._one_step, autograph=False)
        self._step = self.devices.on_replica(self.replica_step)

    def evaluate(self, steps: int) -> dict[str, float]:
        iterator = iter(self.batches)
        totals = [tf.nest.map_structure(float, self._run(iterator)) for _ in range(steps)]
        sums, counts = tf.nest.map_structure(lambda *values: tf.constant(sum(values), tf.float64), *totals)
        return {name: float(value) for name, value in means(sums, counts).items()}

    def _one_step(self, iterator: tf.distribute.DistributedIterator) -> tuple[Totals, Totals]:
        totals = self.devices.strategy.run(self._step, args=(next(iterator),))
        return tf.nest.map_structure(lambda total: self.devices.strategy.reduce("SUM", total, axis=None), totals)

    def replica_step(self, batch: Batch) -> tuple[Totals, Totals]:
        counts = self.objective.counts(batch)
        zeros = {name: tf.zeros([]) for name in counts}
        return self.accumulation.total(lambda rows, _: self.objective.sums(rows, None), batch, zeros), counts
