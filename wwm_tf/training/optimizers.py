"""BERT's AdamW and the two LAMBs: one update rule with three settings."""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence

import tensorflow as tf
import tf_keras

from wwm_tf.modeling.weights import name_of
from wwm_tf.training import loss_scale
from wwm_tf.training.loss_scale import LossScale

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-6
WEIGHT_DECAY = 0.01
_NOT_DECAYED = re.compile("LayerNorm|layer_norm|bias")


@dataclasses.dataclass(frozen=True)
class UpdateRule:
    slot_prefix: str  # The moments are saved as <variable>/<prefix>_m and <variable>/<prefix>_v.
    corrects_bias: bool
    scales_decayed: bool  # Whether LAMB's trust ratio applies to the tensors that are decayed...
    scales_undecayed: bool  # ...and to biases and LayerNorm.


RULES = {
    "lamb": UpdateRule("lamb", corrects_bias=True, scales_decayed=True, scales_undecayed=False),
    "lamb_wwm": UpdateRule("lamb", corrects_bias=False, scales_decayed=True, scales_undecayed=True),
    "adamw": UpdateRule("adam", corrects_bias=False, scales_decayed=False, scales_undecayed=False),
}


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Google's schedule. It rises from zero, then drops onto a line that falls from the peak at step 0."""

    peak: float
    warmup_steps: int
    total_steps: int

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        done = tf.cast(step, tf.float32)
        rising = done / max(self.warmup_steps, 1)
        falling = tf.maximum(1 - done / self.total_steps, 0)
        return self.peak * tf.where(step < self.warmup_steps, rising, falling)


class BertOptimizer(tf_keras.optimizers.Optimizer):
    """Takes dense gradients that are already summed over replicas and clipped."""

    def __init__(
        self,
        name: str,
        schedule: Callable[[tf.Tensor], tf.Tensor],
        variables: Sequence[tf.Variable],
        rate_multipliers: Mapping[str, float] | None = None,
        scales_loss: bool = False,
    ) -> None:
        """The variables under each scope of `rate_multipliers` learn that many times as fast.

        With `scales_loss`, gradients that are NaN stand for an overflow: the step counts, but changes nothing.
        """
        # The update below decays weights itself, and is compiled once a shape, not once a variable.
        super().__init__(name=name, weight_decay=None, jit_compile=False)
        self.rule = RULES[name]
        self.schedule = schedule
        self.loss_scale = LossScale() if scales_loss else None
        self._learning_rate = self._build_learning_rate(0.0)  # Keras wants one; `schedule` is what is used.
        super().build(variables)
        self.trained = tuple(variables)
        self._names = [name_of(variable) for variable in variables]
        self._multipliers = [
            math.prod(factor for scope, factor in (rate_multipliers or {}).items() if name.startswith(scope))
            for name in self._names
        ]
        self._means = [self.add_variable_from_reference(variable, "m") for variable in variables]
        self._squares = [self.add_variable_from_reference(variable, "v") for variable in variables]
        self._built = True

    def build(self, var_list: Sequence[tf.Variable]) -> None:
        """The moments exist from the start, so that a checkpoint can fill them."""

    def state(self) -> dict[str, tf.Variable]:
        """The step count and both moments, by their checkpoint names."""
        state = {"global_step": self.iterations}
        for suffix, moments in (("m", self._means), ("v", self._squares)):
            for name, moment in zip(self._names, moments, strict=True):
                state[f"{name}/{self.rule.slot_prefix}_{suffix}"] = moment
        return state | ({loss_scale.NAME: self.loss_scale.exponent} if self.loss_scale else {})

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable) -> None:
        index = self._index_dict[self._var_key(variable)]
        is_decayed = not _NOT_DECAYED.search(self._names[index])
        targets = (variable, self._means[index], self._squares[index])
        # Values, not variables, go in: a trace would tie a mirrored variable to the first device that used it.
        updated = _updated(
            *map(tf.convert_to_tensor, targets),
            gradient,
            self.schedule(self.iterations) * self._multipliers[index],
            tf.cast(self.iterations + 1, tf.float32),
            corrects_bias=self.rule.corrects_bias,
            is_decayed=is_decayed,
            is_scaled=self.rule.scales_decayed if is_decayed else self.rule.scales_undecayed,
            skips_overflow=self.loss_scale is not None,
        )
        for target, value in zip(targets, updated, strict=True):
            target.assign(value, read_value=False)


@tf.function(jit_compile=True, autograph=False)
def _updated(
    weight: tf.Tensor,
    mean: tf.Tensor,
    square: tf.Tensor,
    gradient: tf.Tensor,
    rate: tf.Tensor,
    count: tf.Tensor,
    corrects_bias: bool,
    is_decayed: bool,
    is_scaled: bool,
    skips_overflow: bool,
) -> tuple[tf.Tensor, ...]:
    """The weight and both moments after one step."""
    before = (weight, mean, square)
    mean = BETA_1 * mean + (1 - BETA_1) * gradient
    square = BETA_2 * square + (1 - BETA_2) * tf.square(gradient)
    mean_scale, square_scale = (1 - BETA_1**count, 1 - BETA_2**count) if corrects_bias else (1.0, 1.0)
    update = mean / mean_scale / (tf.sqrt(square / square_scale) + EPSILON)
    if is_decayed:
        update += WEIGHT_DECAY * weight
    if is_scaled:
        weight_norm, update_norm = tf.norm(weight), tf.norm(update)
        rate *= tf.where((weight_norm > 0) & (update_norm > 0), weight_norm / update_norm, 1.0)
    after = (weight - rate * update, mean, square)
    if skips_overflow:
        return tuple(tf.where(tf.math.is_nan(gradient), *pair) for pair in zip(before, after, strict=True))
    return after
