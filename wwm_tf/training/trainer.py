"""The training step and the evaluation step, for any task, on any devices."""

import functools

import tensorflow as tf

from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch
from wwm_tf.runtime.accumulation import Accumulation
from wwm_tf.runtime.devices import Devices
from wwm_tf.training.optimizers import BertOptimizer
from wwm_tf.training.task import Task, means

CLIP_NORM = 1.0

Totals = dict[str, tf.Tensor]

# The steps branch on no tensor, so AutoGraph would only spend seconds rewriting all the code that they call.
_as_written = tf.autograph.experimental.do_not_convert


class Trainer:
    """Runs training steps. Create it in the strategy's scope."""

    def __init__(
        self,
        task: Task,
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
        self._summing = devices.summing
        self._task = task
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
        # Every part divides by the whole batch's counts, so that the gradients of the parts simply add up.
        counts = replica.all_reduce("SUM", self._task.counts(batch))
        scale = loss_scale.value() if loss_scale else None
        loss, gradients = self._gradients(batch, counts, replica.replica_id_in_sync_group, scale)
        # If the norm is not finite, every gradient comes back as NaN.
        gradients, norm = tf.clip_by_global_norm(replica.all_reduce("SUM", gradients, self._summing), CLIP_NORM)
        if loss_scale:
            loss_scale.update(tf.math.is_finite(norm))
        pairs = zip(gradients, self._optimizer.trained, strict=True)
        self._optimizer.apply_gradients(pairs, skip_gradients_aggregation=True)
        tokens = tf.cast(tf.reduce_sum(batch["input_mask"]), tf.float32)
        self._totals.assign_add(tf.stack([loss, tokens, 1.0]))

    def _own_gradients(
        self, batch: Batch, counts: Totals, replica: tf.Tensor, scale: tf.Tensor | None
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """One replica's share of the loss and of its gradients."""
        variables = list(self._optimizer.trained)

        def loss_and_gradients(part: Batch, first_row: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
            keys = DropoutKeys(self._seed, self._optimizer.iterations, replica, first_row)
            with tf.GradientTape() as tape:
                loss = means(self._task.sums(part, keys), counts)["loss"]
            gradients = tape.gradient(loss, variables, output_gradients=scale, unconnected_gradients="zero")
            return loss, [tf.convert_to_tensor(gradient) for gradient in gradients]

        zeros = (tf.zeros([]), [tf.zeros(variable.shape) for variable in variables])
        loss, gradients = self._accumulation.total(loss_and_gradients, batch, zeros)
        return loss, gradients if scale is None else [gradient / scale for gradient in gradients]


class Evaluator:
    """Computes a task's metrics on the first batches of a data set, as often as it is asked."""

    def __init__(
        self, task: Task, batches: tf.distribute.DistributedDataset, accumulation: Accumulation, devices: Devices
    ) -> None:
        self._batches = batches
        self._strategy = devices.strategy
        self._run = tf.function(self._one_step, autograph=False)
        self._step = devices.on_replica(self.replica_step)
        self._task = task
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
        counts = self._task.counts(batch)
        zeros = {name: tf.zeros([]) for name in counts}
        return self._accumulation.total(lambda part, _: self._task.sums(part, None), batch, zeros), counts
