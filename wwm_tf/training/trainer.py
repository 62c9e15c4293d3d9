"""The training step and the evaluation step, for any objective, on any devices."""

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

# The steps branch on no tensor, so AutoGraph would only spend seconds rewriting all the code that they call.
_as_written = tf.autograph.experimental.do_not_convert


class Trainer:
    """Runs training steps. Create it in the strategy's scope."""

    def __init__(
        self,
        objective: Objective,
        optimizer: BertOptimizer,
        batches: tf.distribute.DistributedDataset,
        accumulation: Accumulation,
        seed: int,
        devices: Devices,
    ) -> None:
        devices.check_has_xla("Training on the CPU")  # The optimizer's update is always compiled.
        self._batches = batches
        self._is_tpu = devices.is_tpu
        self._run = tf.function(self._many_steps if devices.is_tpu else self._one_step, autograph=False)
        self._strategy = devices.strategy
        # Replicas meet in the middle of a step to add up their gradients, which a compiled function cannot do.
        self._step = self.replica_step if devices.is_mirrored else devices.compiled(self.replica_step)
        self._gradients = devices.compiled(self._own_gradients) if devices.is_mirrored else self._own_gradients
        self._represent = devices.compiled(self._representations) if devices.is_mirrored else self._representations
        self._summing = devices.summing
        self._objective = objective
        self._optimizer = optimizer
        self._accumulation = accumulation
        self._seed = seed
        self._totals = tf.Variable(  # Losses, tokens and steps, each replica's share apart.
            tf.zeros([3]),
            trainable=False,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.SUM,
        )

    def train(self, steps: int) -> dict[str, float]:
        """Runs the next steps, and returns their mean "loss" and their number of "tokens"."""
        self._totals.assign(tf.zeros([3]))
        if self._is_tpu:  # A TPU would idle between calls from Python, so the loop is part of the graph.
            self._run(self._iterator, tf.constant(steps))
        else:
            for _ in range(steps):
                self._run(self._iterator)
        losses, tokens, counted_steps = self._totals.numpy().tolist()
        return {"loss": losses / counted_steps * self._strategy.num_replicas_in_sync, "tokens": tokens}

    @functools.cached_property
    def _iterator(self) -> tf.distribute.DistributedIterator:
        return iter(self._batches)

    def _one_step(self, iterator: tf.distribute.DistributedIterator) -> None:
        self._strategy.run(self._step, args=(next(iterator),))

    def _many_steps(self, iterator: tf.distribute.DistributedIterator, steps: tf.Tensor) -> None:
        def step(done: tf.Tensor) -> tuple[tf.Tensor]:
            self._one_step(iterator)
            return (done + 1,)

        tf.while_loop(lambda done: done < steps, step, (tf.constant(0),))

    @_as_written
    def replica_step(self, batch: Batch) -> None:
        replica, loss_scale = tf.distribute.get_replica_context(), self._optimizer.loss_scale
        # Every micro-batch divides by the whole batch's counts, so that their gradients simply add up.
        counts = replica.all_reduce("SUM", self._objective.counts(batch))
        scale = loss_scale.value() if loss_scale else None
        if isinstance(self._objective, CoupledObjective):
            batch = batch | self._coupling(self._objective, batch, replica)
        loss, gradients = self._gradients(batch, counts, replica.replica_id_in_sync_group, scale)
        # If the norm is not finite, every gradient comes back as NaN.
        gradients, norm = tf.clip_by_global_norm(replica.all_reduce("SUM", gradients, self._summing), CLIP_NORM)
        if loss_scale:
            loss_scale.update(tf.math.is_finite(norm))
        self._optimizer.apply(gradients)
        tokens = tf.cast(tf.reduce_sum(batch["input_mask"]), tf.float32)
        self._totals.assign_add(tf.stack([loss, tokens, 1.0]))

    def _coupling(self, objective: CoupledObjective, batch: Batch, replica: tf.distribute.ReplicaContext) -> Batch:
        """The first pass of gradient caching (Gao et al. 2021). Returns each example's share of the loss's gradient."""
        rows, index = batch["input_mask"].shape[0], replica.replica_id_in_sync_group
        representations, whole = replica.all_gather((self._represent(batch, index), batch), axis=0)
        with tf.GradientTape() as tape:
            tape.watch(representations)
            loss = objective.coupled_loss(representations, whole)
        own = tf.gather(tape.gradient(loss, representations), index * rows + tf.range(rows))
        return {"upstream": own, "loss_share": tf.fill([rows], loss / (rows * replica.num_replicas_in_sync))}

    def _representations(self, batch: Batch, replica: tf.Tensor) -> tf.Tensor:
        """Computes them with the micro-batches and the dropout that the second pass will have."""
        objective, rows = cast(CoupledObjective, self._objective), batch["input_mask"].shape[0]
        zeros = tf.zeros([rows, objective.representation_size])

        def in_place(micro_batch: Batch, first_row: tf.Tensor) -> tf.Tensor:
            keys = DropoutKeys(self._seed, self._optimizer.iterations, replica, first_row)
            return tf.scatter_nd(micro_batch["row"][:, None], objective.representations(micro_batch, keys), zeros.shape)

        return self._accumulation.total(in_place, batch | {"row": tf.range(rows)}, zeros)

    def _loss(self, micro_batch: Batch, counts: Totals, keys: DropoutKeys) -> tf.Tensor:
        if not isinstance(self._objective, CoupledObjective):
            return means(self._objective.sums(micro_batch, keys), counts)["loss"]
        surrogate = tf.reduce_sum(self._objective.representations(micro_batch, keys) * micro_batch["upstream"])
        return surrogate - tf.stop_gradient(surrogate) + tf.reduce_sum(micro_batch["loss_share"])

    def _own_gradients(
        self, batch: Batch, counts: Totals, replica: tf.Tensor, scale: tf.Tensor | None
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """One replica's share of the loss and of its gradients."""
        variables = list(self._optimizer.trained)

        def loss_and_gradients(micro_batch: Batch, first_row: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
            keys = DropoutKeys(self._seed, self._optimizer.iterations, replica, first_row)
            with tf.GradientTape() as tape:
                loss = self._loss(micro_batch, counts, keys)
            gradients = tape.gradient(loss, variables, output_gradients=scale, unconnected_gradients="zero")
            return loss, [tf.convert_to_tensor(gradient) for gradient in gradients]

        zeros = (tf.zeros([]), [tf.zeros(variable.shape) for variable in variables])
        loss, gradients = self._accumulation.total(loss_and_gradients, batch, zeros)
        return loss, gradients if scale is None else [gradient / scale for gradient in gradients]


class Evaluator:
    """Computes a task's metrics on the first batches of a data set, as often as it is asked."""

    def __init__(
        self,
        objective: Objective,
        batches: tf.distribute.DistributedDataset,
        accumulation: Accumulation,
        devices: Devices,
    ) -> None:
        self._batches = batches
        self._strategy = devices.strategy
        self._run = tf.function(self._one_step, autograph=False)
        self._step = devices.on_replica(self.replica_step)
        self._objective = objective
        self._accumulation = accumulation

    def evaluate(self, steps: int) -> dict[str, float]:
        iterator = iter(self._batches)
        totals = [tf.nest.map_structure(float, self._run(iterator)) for _ in range(steps)]
        sums, counts = tf.nest.map_structure(lambda *values: tf.constant(sum(values), tf.float64), *totals)
        return {name: float(value) for name, value in means(sums, counts).items()}

    def _one_step(self, iterator: tf.distribute.DistributedIterator) -> tuple[Totals, Totals]:
        totals = self._strategy.run(self._step, args=(next(iterator),))
        return tf.nest.map_structure(lambda total: self._strategy.reduce("SUM", total, axis=None), totals)

    @_as_written
    def replica_step(self, batch: Batch) -> tuple[Totals, Totals]:
        counts = self._objective.counts(batch)
        zeros = {name: tf.zeros([]) for name in counts}
        return self._accumulation.total(lambda rows, _: self._objective.sums(rows, None), batch, zeros), counts
