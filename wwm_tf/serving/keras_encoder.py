"""The encoder as an ordinary Keras layer, for users who build their own models on it."""

from typing import Any

import tensorflow as tf
import tf_keras

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.execution import Execution
from wwm_tf.modeling.layout import PaddedLayout
from wwm_tf.modeling.weights import name_of


@tf_keras.saving.register_keras_serializable("wwm_tf")
class Encoder(tf_keras.layers.Layer):
    """Maps the arrays of `Model.inputs` to a list of every layer's states, each [batch, length, hidden].

    The states are zero for padding. `training=True` turns dropout on. This is a layer of `tf_keras`, not of Keras 3.

    Example:
        cls_states = model.encoder(model.inputs(["今晚有雨"]), training=True)[-1][:, 0]
    """

    def __init__(
        self,
        bert_config: dict[str, Any],
        precision: str = "float32",
        shared: BertEncoder | None = None,
        **keywords: Any,
    ) -> None:
        """With `shared`, the layer has that encoder's variables. Otherwise Keras is about to load them."""
        super().__init__(autocast=False, **keywords)
        encoder = shared or BertEncoder(BertConfig.from_dict(bert_config), Execution(precision=precision))
        # Keras would trace and save each inner layer, and their arguments are not tensors. So it sees only variables.
        self._get_encoder = lambda: encoder
        self.encoder_variables = list(encoder.weights)
        self.built = True

    @property
    def config(self) -> BertConfig:
        return self._get_encoder().config

    @property
    def trainable_weights(self) -> list[tf.Variable]:
        """The biases of attention's keys cannot change the result, so they have no gradient."""
        return [item for item in super().trainable_weights if not name_of(item).endswith("/key/bias")]

    @property
    def non_trainable_weights(self) -> list[tf.Variable]:
        trained = set(map(id, self.trainable_weights))
        return [item for item in self.encoder_variables if id(item) not in trained]

    @property
    def weights(self) -> list[tf.Variable]:
        return list(self.encoder_variables)

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: Batch, training: bool | None = None) -> list[tf.Tensor]:
        batch = {name: tf.cast(feature, tf.int32) for name, feature in inputs.items()}
        keys = DropoutKeys(*tf.unstack(tf.random.uniform([2], 0, 2**31 - 1, tf.int32))) if training else None
        return self._get_encoder()(batch, keys, PaddedLayout(batch["input_mask"] > 0))

    def get_config(self) -> dict[str, Any]:
        precision = self._get_encoder().execution.precision
        return super().get_config() | {"bert_config": self.config.to_dict(), "precision": precision}
