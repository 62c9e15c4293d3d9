"""A tagger: one state for each character, from BERT or from a plain table, then a score for each tag."""

import tensorflow as tf
import tf_keras

from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.crf import Crf
from wwm_tf.modeling.dropout import DropoutKeys, dropout
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.head_configs import TaggerConfig
from wwm_tf.modeling.heads import ClassHead
from wwm_tf.modeling.layers import ScopedLayer

_HIDDEN_CHARACTER_RATE = 0.05


class CharacterEmbeddings(ScopedLayer):
    def __init__(self, config: BertConfig) -> None:
        super().__init__(config, "characters")
        self.table = self.variable("embeddings", config.vocab_size, config.hidden_size)

    def call(self, ids: tf.Tensor, keys: DropoutKeys | None) -> tf.Tensor:
        """Row 0 is the unknown character's. Training has none, so it hides some known ones to learn that row."""
        is_kept = dropout(tf.ones_like(ids, tf.float32), _HIDDEN_CHARACTER_RATE, keys.next() if keys else None) > 0
        return tf.gather(self.table, tf.where(is_kept, ids, 0))


class BidirectionalRnn(ScopedLayer):
    def __init__(self, config: BertConfig, head: TaggerConfig) -> None:
        super().__init__(config, "rnn")
        kind = tf_keras.layers.LSTM if head.head == "bilstm_crf" else tf_keras.layers.GRU
        # As everywhere, the matrices get their values later.
        zeros = {"kernel_initializer": "zeros", "recurrent_initializer": "zeros"}
        self.directions = [kind(head.rnn_size, return_sequences=True, **zeros) for _ in range(2)]
        for name, rnn in zip(("forward", "backward"), self.directions, strict=True):
            with tf.name_scope(f"{self.scope}/{name}"):
                rnn.build(tf.TensorShape([None, None, config.hidden_size]))

    def call(self, states: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """[batch, length, hidden] -> [batch, length, 2 * size]. Both read padding last, so neither needs a mask."""
        forward, backward = self.directions
        backward_states = backward(tf.reverse_sequence(states, lengths, seq_axis=1))
        return tf.concat([forward(states), tf.reverse_sequence(backward_states, lengths, seq_axis=1)], axis=-1)


class Tagger(tf_keras.Model):
    def __init__(self, config: BertConfig, head: TaggerConfig, execution: Execution = PLAIN) -> None:
        super().__init__(name="tagger")
        self.encoder = BertEncoder(config, execution) if config.is_bert else CharacterEmbeddings(config)
        self.rnn = BidirectionalRnn(config, head) if head.rnn_size else None
        self.tags = ClassHead(config, "", len(head.labels), head.rnn_size and 2 * head.rnn_size)
        self.crf = Crf(config, head.labels) if head.head != "softmax" else None
        self._static_shapes = execution.static_shapes
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> tf.Tensor:
        """Emissions, [batch, characters, tags].

        `inputs` also holds character_positions, [batch, length]: the first token of each character, then zeros.
        """
        lengths, positions = character_counts(inputs), inputs["character_positions"]
        if not self._static_shapes:
            positions = positions[:, : tf.maximum(tf.reduce_max(lengths), 1)]
        if isinstance(self.encoder, BertEncoder):
            token_states, layout = self.encoder.last_states(inputs, keys)
            states = tf.cast(tf.gather(layout.to_grid(token_states), positions, batch_dims=1), tf.float32)
        else:
            states = self.encoder(tf.gather(inputs["input_ids"], positions, batch_dims=1), keys)
        rate = self.encoder.config.hidden_dropout_prob
        states = dropout(states, rate, keys.next() if keys else None)
        if self.rnn:
            states = dropout(self.rnn(states, lengths), rate, keys.next() if keys else None)
        return self.tags(states)


def character_counts(inputs: Batch) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(inputs["character_positions"] > 0, tf.int32), axis=1)
