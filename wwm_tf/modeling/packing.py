"""Rows that hold several examples end to end. Their position_ids start again at each example."""

import tensorflow as tf


def example_numbers(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
    """[batch, length]: 1 on a row's first example, 2 on its second, and 0 on padding."""
    if "position_ids" not in inputs:
        return inputs["input_mask"]
    return tf.cumsum(tf.cast(inputs["position_ids"] == 0, tf.int32), axis=1) * inputs["input_mask"]


def example_starts(inputs: dict[str, tf.Tensor], slots: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The position of each example's [CLS], and whether the slot holds an example. Both are [batch, slots]."""
    numbers = example_numbers(inputs)[:, None, :]
    is_before = (numbers > 0) & (numbers <= tf.range(slots)[:, None])
    is_used = tf.range(slots) < tf.reduce_max(numbers, axis=2)
    return tf.where(is_used, tf.reduce_sum(tf.cast(is_before, tf.int32), axis=2), 0), is_used
