import numpy as np
import pytest
from helpers import TINY_CONFIG, VOCABULARY

import wwm_tf
from wwm_tf.checkpoints import google_format
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.encoder import BertEncoder
from wwm_tf.serving import smoothing

TEXTS = ["我们吃葡萄", "今晚有雨，去唱歌"]


@pytest.mark.slow
def test_one_huge_channel_does_not_spoil_the_quantised_model(cli):
    """The channel is 300 times the rest, and its rows are as much smaller. One scale would round the rest to zero."""
    config = BertConfig(**TINY_CONFIG | {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1})
    weights.randomize(encoder := BertEncoder(config), 0, 0.2)
    tensors = {name: variable.numpy() for name, variable in weights.by_name(encoder).items()}
    tensors["bert/encoder/layer_0/intermediate/dense/bias"][0] = 300
    tensors["bert/encoder/layer_0/output/dense/kernel"][0] /= 300
    Description("", config, VOCABULARY, Settings()).write("model")
    google_format.write("model/bert_model.ckpt", tensors)

    model = wwm_tf.load("model")
    exact = model.embed(TEXTS)
    cli("export", "model", "out", format="quantized")
    assert np.abs(wwm_tf.load("out").embed(TEXTS) - exact).max() < 0.06
    smoothing.smooth(model._runtime.model.encoder, VOCABULARY)
    np.testing.assert_allclose(model.embed(TEXTS), exact, atol=1e-5)
