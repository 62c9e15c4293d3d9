"""Two forms of AdamW and two of LAMB, which are one update rule with different settings."""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence

import tensorflow as tf

from wwm_tf.modeling.weights import name_of

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-6
WEIGHT_DECAY = 0.01
_NOT_DECAYED = re.compile("LayerNorm|layer_norm|bias")
# In float16, the loss is scaled up so that small gradients do not underflow. The scale halves at each overflow, and
# doubles after this many steps without one.
_STEPS_TO_DOUBLE = 2000
LOSS_SCALE, _FIRST_EXPONENT, _HIGHEST_EXPONENT = "log2_loss_scale", 15.0, 24.0


@dataclasses.dataclass(frozen=True)
class UpdateRule:
    slot_prefix: str  # The optimizer state is saved as <variable>/<prefix>_m and <variable>/<prefix>_v.
    corrects_bias: bool
    scales_decayed: bool  # Whether LAMB's trust ratio applies to the tensors that have weight decay.
    scales_undecayed: bool  # Whether it applies to biases and LayerNorm.


RULES = {
    "lamb": UpdateRule("lamb", corrects_bias=True, scales_decayed=True, scales_undecayed=False),
    "lamb_wwm": UpdateRule("lamb", corrects_bias=False, scales_decayed=True, scales_undecayed=True),
    "adamw": UpdateRule("adam", corrects_bias=False, scales_decayed=False, scales_undecayed=False),
    "adamw_corrected": UpdateRule("adam", corrects_bias=True, scales_decayed=False, scales_undecayed=False),
}


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Google's learning rate. It rises from zero, then follows a line from the peak at step 0 to zero at the end."""

    peak: float
    warmup_steps: int
    total_steps: int

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        done = tf.cast(step, tf.float32)
        rising = done / max(self.warmup_steps, 1)
        falling = tf.maximum(1 - done / self.total_steps, 0)
        return self.peak * tf.where(step < self.warmup_steps, rising, falling)


@dataclasses.dataclass(eq=False)
class BertOptimizer:
    """Takes dense gradients that are already summed over replicas and clipped. Create it in the strategy's scope.

    Every replica gets the same gradients and updates its own copy of each variable, so the copies stay equal.
    """

    name: str
    schedule: Callable[[tf.Tensor], tf.Tensor]
    trained: Sequence[tf.Variable]
    rate_multipliers: Mapping[str, float] = dataclasses.field(default_factory=dict)  # By the variables' scope.
    scales_loss: bool = False  # If so, NaN gradients mean an overflow. Such a step counts, but changes no weight.

    def __post_init__(self) -> None:
        self.rule, self.iterations = RULES[self.name], tf.Variable(0, trainable=False, dtype=tf.int64)
        self._exponent = tf.Variable(_FIRST_EXPONENT, trainable=False)
        self._means = {  # The running means of each gradient and of its square.
            name_of(variable): {suffix: tf.Variable(tf.zeros(variable.shape), trainable=False) for suffix in "mv"}
            for variable in self.trained
        }

    def state(self) -> dict[str, tf.Variable]:
        """Returns the step count and the optimizer state, by their names in a checkpoint."""
        state = {"global_step": self.iterations}
        for name, means in self._means.items():
            state |= {f"{name}/{self.rule.slot_prefix}_{suffix}": mean for suffix, mean in means.items()}
        return state | ({LOSS_SCALE: self._exponent} if self.scales_loss else {})

    def loss_scale(self) -> tf.Tensor | None:
        return 2.0 ** tf.floor(self._exponent) if self.scales_loss else None

    def apply(self, gradients: Sequence[tf.Tensor]) -> None:
        """Takes one step. There is a gradient for each of the `trained` variables."""
        step = tf.convert_to_tensor(self.iterations)
        rate, count = self.schedule(step), tf.cast(step + 1, tf.float32)
        for (name, means), variable, gradient in zip(self._means.items(), self.trained, gradients, strict=True):
            factor = math.prod(factor for scope, factor in self.rate_multipliers.items() if name.startswith(scope))
            targets, is_decayed = (variable, *means.values()), not _NOT_DECAYED.search(name)
            # It gets values, so it is compiled once for each shape, and is not tied to one device's variables.
            values = [*map(tf.convert_to_tensor, targets), gradient, rate * factor, count]
            for target, value in zip(targets, _updated(values, self.rule, is_decayed, self.scales_loss), strict=True):
                target.assign(value, read_value=False)
        self.iterations.assign(step + 1, read_value=False)
        if self.scales_loss:  # After an overflow, clipping has made every gradient NaN.
            change = tf.where(tf.math.is_nan(tf.reduce_sum(gradients[0])), -1.0, 1 / _STEPS_TO_DOUBLE)
            self._exponent.assign(tf.minimum(self._exponent + change, _HIGHEST_EXPONENT), read_value=False)


@tf.function(jit_compile=True, autograph=False)
def _updated(values: list[tf.Tensor], rule: UpdateRule, is_decayed: bool, skips_overflow: bool) -> list[tf.Tensor]:
    """Returns a weight and its two running means after one step."""
    weight, mean, square, gradient, rate, count = values
    mean = BETA_1 * mean + (1 - BETA_1) * gradient
    square = BETA_2 * square + (1 - BETA_2) * tf.square(gradient)
    mean_scale, square_scale = (1 - BETA_1**count, 1 - BETA_2**count) if rule.corrects_bias else (1.0, 1.0)
    update = mean / mean_scale / (tf.sqrt(square / square_scale) + EPSILON)
    if is_decayed:
        update += WEIGHT_DECAY * weight
    if rule.scales_decayed if is_decayed else rule.scales_undecayed:
        weight_norm, update_norm = tf.norm(weight), tf.norm(update)
        rate *= tf.where((weight_norm > 0) & (update_norm > 0), weight_norm / update_norm, 1.0)
    after = [weight - rate * update, mean, square]
    if skips_overflow:
        return [tf.where(tf.math.is_nan(gradient), old, new) for old, new in zip(values[:3], after, strict=True)]
    return after
