"""BERT's AdamW and the two LAMBs: one update rule with three settings."""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence

import tensorflow as tf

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


class BertOptimizer:
    """Takes dense gradients that are already summed over replicas and clipped. Create it in the strategy's scope.

    Every replica gets the same gradients and updates its own copy of each variable, so the copies stay equal.
    """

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
        self.name, self.rule, self.schedule = name, RULES[name], schedule
        self.loss_scale = LossScale() if scales_loss else None
        self.trained = tuple(variables)
        self.iterations = tf.Variable(0, trainable=False, dtype=tf.int64)
        self._rate_multipliers = rate_multipliers or {}
        # The running means of each gradient and of its square.
        self._state = {
            name_of(variable): [tf.Variable(tf.zeros(variable.shape), trainable=False) for _ in "mv"]
            for variable in variables
        }

    def state(self) -> dict[str, tf.Variable]:
        """Returns the step count and the optimizer state, by their names in a checkpoint."""
        state = {"global_step": self.iterations}
        for name, means in self._state.items():
            state |= {
                f"{name}/{self.rule.slot_prefix}_{suffix}": mean for suffix, mean in zip("mv", means, strict=True)
            }
        return state | ({loss_scale.NAME: self.loss_scale.exponent} if self.loss_scale else {})

    def apply(self, gradients: Sequence[tf.Tensor]) -> None:
        """Takes one step. There is a gradient for each of the `trained` variables."""
        step = tf.convert_to_tensor(self.iterations)
        rate, count = self.schedule(step), tf.cast(step + 1, tf.float32)
        for (name, means), variable, gradient in zip(self._state.items(), self.trained, gradients, strict=True):
            is_decayed, targets = not _NOT_DECAYED.search(name), (variable, *means)
            # It takes values, so it is compiled once for each shape, and is not tied to one device's variables.
            updated = _updated(
                *map(tf.convert_to_tensor, targets),
                gradient,
                rate * math.prod(factor for scope, factor in self._rate_multipliers.items() if name.startswith(scope)),
                count,
                corrects_bias=self.rule.corrects_bias,
                is_decayed=is_decayed,
                is_scaled=self.rule.scales_decayed if is_decayed else self.rule.scales_undecayed,
                skips_overflow=self.loss_scale is not None,
            )
            for target, value in zip(targets, updated, strict=True):
                target.assign(value, read_value=False)
        self.iterations.assign(step + 1, read_value=False)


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
