import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.layout import layout_of
from wwm_tf.tasks.tagging.recurrent import BidirectionalRnn, Gru, Lstm


@pytest.mark.parametrize("static_shapes", [False, True])
@pytest.mark.parametrize(("ours", "theirs"), [(Lstm, tf_keras.layers.LSTM), (Gru, tf_keras.layers.GRU)])
def test_the_layers_are_those_of_keras(ours, theirs, static_shapes):
    random, is_real = np.random.default_rng(0), tf.sequence_mask([7, 1, 4, 0])
    states = tf.constant(random.normal(size=[4, 7, 5]), tf.float32)
    layer = BidirectionalRnn(BertConfig(1), "rnn", 5, 3, ours)
    oracle = tf_keras.layers.Bidirectional(theirs(3, return_sequences=True))
    oracle.build(states.shape)

    cell = f"{theirs.__name__.lower()}_cell"
    names = [
        f"rnn/{way}/{cell}/{part}" for way in ("forward", "backward") for part in ("kernel", "recurrent_kernel", "bias")
    ]
    assert list(weights.by_name(layer)) == names  # As released checkpoints have them.
    np.testing.assert_array_equal(layer.get_weights()[2], oracle.get_weights()[2])
    values = [random.normal(size=variable.shape) for variable in oracle.weights]
    layer.set_weights(values)
    oracle.set_weights(values)
    actual, expected = layer(states, layout_of(is_real, static_shapes)), oracle(states, mask=is_real)
    np.testing.assert_allclose(actual[is_real], expected[is_real], atol=1e-5)
