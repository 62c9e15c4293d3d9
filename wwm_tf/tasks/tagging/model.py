"""The tagger. It computes a state for each character, with BERT or an embedding table, and then the tag scores."""

from typing import cast

import tensorflow as tf

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling import divergences, weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.dropout import DropoutKeys, dropout, dropped
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.heads import ClassHead
from wwm_tf.modeling.layers import ScopedLayer
from wwm_tf.modeling.layout import layout_of
from wwm_tf.tasks.model import TaskModel
from wwm_tf.tasks.tagging import character_states
from wwm_tf.tasks.tagging.crf import Crf
from wwm_tf.tasks.tagging.head import LexiconConfig, PointerConfig, TaggerConfig
from wwm_tf.tasks.tagging.lexicon import cgn, lattice, lgn, multi_digraph, soft_lexicon, wc_lstm
from wwm_tf.tasks.tagging.lexicon.base import SCOPE
from wwm_tf.tasks.tagging.lexicon.matches import Matches
from wwm_tf.tasks.tagging.pointer.model import GlobalPointer
from wwm_tf.tasks.tagging.recurrent import BidirectionalRnn, Gru, Lstm

_HIDDEN_CHARACTER_RATE = 0.05
_LEXICON_ENCODERS = {
    "lattice": lattice.Lattice,
    "wc_lstm": wc_lstm.WcLstm,
    "multi_digraph": multi_digraph.MultiDigraph,
    "cgn": cgn.Cgn,
    "lgn": lgn.Lgn,
    "soft_lexicon": soft_lexicon.SoftLexicon,
}


class CharacterEmbeddings(ScopedLayer):
    def __init__(self, config: BertConfig) -> None:
        super().__init__(config, "characters")
        self.table = self.variable("embeddings", config.vocab_size, config.hidden_size)

    def call(self, ids: tf.Tensor, keys: DropoutKeys | None) -> tf.Tensor:
        """Row 0 is for unknown characters. Training has none, so it hides some known ones to learn that row."""
        is_kept = dropout(tf.ones_like(ids, tf.float32), _HIDDEN_CHARACTER_RATE, keys.next() if keys else None) > 0
        return tf.gather(self.table, tf.where(is_kept, ids, 0))


class Bigrams(ScopedLayer):
    """Appends the bigram that starts at each character and, for the multi-digraph, also the one that ends at it."""

    def __init__(self, config: BertConfig, lexicon: LexiconConfig) -> None:
        super().__init__(config, SCOPE)
        self.table = self.variable("bigrams", lexicon.bigrams + 1, config.hidden_size)
        self.sides = 2 if lexicon.encoder == "multi_digraph" else 1

    def call(self, states: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        bigrams = tf.gather(self.table, ids)
        previous = tf.pad(bigrams, [[0, 0], [1, 0], [0, 0]])[:, :-1]
        return tf.concat([states, bigrams, previous][: 1 + self.sides], axis=-1)


class Tagger(TaskModel):
    copied_scopes = ("crf/",)

    def __init__(self, description: Description, execution: Execution = PLAIN) -> None:
        super().__init__(name="tagger")
        config, head = description.config, cast(TaggerConfig, description.settings.head)
        self.encoder = BertEncoder(config, execution) if config.is_bert else CharacterEmbeddings(config)
        self.rnn = self.bigrams = self.lexicon = None
        size = config.hidden_size
        if head.lexicon:
            self.bigrams = None if config.is_bert else Bigrams(config, head.lexicon)
            size *= 1 + (self.bigrams.sides if self.bigrams else 0)
            self.lexicon = _LEXICON_ENCODERS[head.lexicon.encoder](config, head.lexicon, size, len(head.labels))
            size = self.lexicon.output_size + (size if head.has_skip_connection else 0)
            if description.head_data and description.head_data.vectors is not None:
                self.lexicon.words.given.assign(description.head_data.vectors)
        elif head.rnn_size:
            kind = Lstm if head.head == "bilstm_crf" else Gru
            self.rnn, size = BidirectionalRnn(config, "rnn", size, head.rnn_size, kind), 2 * head.rnn_size
        self.tags = ClassHead(config, "", len(head.labels), size)
        self.crf = Crf(config, head.labels) if head.has_crf else None
        self._head, self._static_shapes = head, execution.static_shapes
        self.built = True

    def call(self, inputs: Batch, keys: DropoutKeys | None = None) -> tf.Tensor:
        """Returns the emission scores, [batch, characters, tags].

        With a lexicon, `inputs` also holds bigram_ids and the features of `Matches`.
        """
        lengths, positions = character_states.counts(inputs), character_states.positions(inputs, self._static_shapes)
        if isinstance(self.encoder, BertEncoder):
            states = character_states.from_bert(self.encoder, inputs, positions, keys)
        else:
            states = self.encoder(tf.gather(inputs["input_ids"], positions, batch_dims=1), keys)
        config, width = self.encoder.config, tf.shape(positions)[1]
        if self.bigrams:
            states = self.bigrams(states, inputs["bigram_ids"][:, :width])
        states = dropped(states, config, keys)
        if self.rnn:
            characters = layout_of(tf.sequence_mask(lengths, width), self._static_shapes)
            states = dropped(self.rnn(states, characters), config, keys)
        if self.lexicon:
            matches = Matches(inputs, lengths, width, self._static_shapes)
            encoded = dropped(self.lexicon(states, matches, keys), config, keys)
            states = tf.concat([states, encoded], axis=-1) if self._head.has_skip_connection else encoded
        return self.tags(states)

    def example_weights(self, batch: Batch) -> tf.Tensor:
        return tf.cast(character_states.counts(batch), tf.float32)

    def forward(self, batch: Batch, keys: DropoutKeys | None) -> Batch:
        emissions, lengths = self(batch, keys), character_states.counts(batch)
        width = tf.shape(emissions)[1]
        tags = batch["tag_ids"][:, :width]
        losses = []
        if self._head.has_character_loss or not self.crf:
            each = tf.nn.sparse_softmax_cross_entropy_with_logits(tags, emissions)
            losses.append(tf.reduce_sum(each * tf.sequence_mask(lengths, width, tf.float32), axis=1))
        if self.crf:
            # A window may begin or end inside an entity, so only a sentence's real edges get start and end scores.
            chain = self.crf.chain()
            starts, ends = (tf.cast(batch[name], tf.float32)[:, None] for name in ("is_first", "is_last"))
            chain = chain._replace(starts=starts * chain.starts, ends=ends * chain.ends)
            losses.append(-chain.log_likelihood(emissions, lengths, tags))
        padding = [[0, 0], [0, tf.shape(batch["tag_ids"])[1] - width], [0, 0]]  # All replicas must give one shape.
        return {"loss": tf.add_n(losses), "emissions": tf.pad(emissions, padding)}

    def predictions(self, batch: Batch) -> Batch:
        return {"emissions": self(batch)}

    def exported(self, batch: Batch) -> Batch:
        emissions, lengths = self(batch), character_states.counts(batch)
        tags = self.crf.chain().best_paths(emissions, lengths)[0] if self.crf else tf.argmax(emissions, -1, tf.int32)
        return {"emissions": emissions, "tag_ids": tags * tf.sequence_mask(lengths, tf.shape(tags)[1], tf.int32)}

    def divergences(self, own: tf.Tensor, target: tf.Tensor, batch: Batch, temperature: float) -> tf.Tensor:
        lengths = character_states.counts(batch)
        each = divergences.of_softmax(own, target, temperature) * tf.sequence_mask(
            lengths, tf.shape(own)[1], tf.float32
        )
        return tf.reduce_sum(each, axis=1) / tf.cast(tf.maximum(lengths, 1), tf.float32)

    def initial_deviation(self, variable: tf.Variable) -> float | None:
        """A lexicon encoder's layers are 20 to 1,500 wide, so their initial deviation depends on their width."""
        if not variable.name.startswith(SCOPE):
            return None
        return variable.shape[-2] ** -0.5 if weights.name_of(variable).endswith("kernel") else 0.1


def for_head(description: Description, execution: Execution = PLAIN) -> TaskModel:
    kind = GlobalPointer if isinstance(description.settings.head, PointerConfig) else Tagger
    return kind(description, execution)
