"""What all distillation shares: where a student starts, and the loss between its hidden states and the teacher's."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from wwm_tf.checkpoints import locations, names
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.layers import ScopedLayer
from wwm_tf.modeling.recording import States, recorded_states
from wwm_tf.training.options import TrainingOptions

_WIDTHS = ("vocab_size", "hidden_size", "intermediate_size", "max_position_embeddings", "type_vocab_size")


class Projections(ScopedLayer):
    """Takes each of a student's layers to the teacher's width. If the widths are equal, it has no weights."""

    def __init__(self, student: BertConfig, teacher: BertConfig) -> None:
        super().__init__(student, names.PROJECTIONS.rstrip("/"))
        shape = (student.hidden_size, teacher.hidden_size)
        # The embeddings come first. After the layers comes one for an output that is itself a vector of states.
        count = 0 if len({*shape}) == 1 else student.num_hidden_layers + 2
        self.kernels = [self.variable(f"projection_{index}", *shape) for index in range(count)]

    def hidden_loss(self, own: list[States], targets: list[States]) -> tf.Tensor:
        """Returns the sum, over the layers and the rows, of a row's mean squared error.

        The student's layers are matched with evenly spaced layers of the teacher, so the first and the last agree.
        """
        losses = []
        for index, (states, layout) in enumerate(own):
            target, _ = targets[index * (len(targets) - 1) // (len(own) - 1)]
            states, is_real = tf.cast(states, tf.float32), tf.cast(layout.is_real, tf.float32)
            states = tf.matmul(states, self.kernels[index]) if self.kernels else states
            shares = layout.flatten(is_real / tf.maximum(tf.reduce_sum(is_real, axis=1, keepdims=True), 1.0))
            losses.append(tf.reduce_sum(shares * tf.reduce_mean(tf.square(states - target), axis=1)))
        return tf.add_n(losses)

    def vector_distances(self, own: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        """Returns each row's squared distance, for two [rows, width] matrices of vectors.

        Between two widths it is measured in both directions, through one matrix. That makes the matrix orthogonal, so
        the student's cosines follow the teacher's.
        """
        if not self.kernels:
            return tf.reduce_sum(tf.square(own - target), axis=1)
        errors = (
            tf.matmul(own, self.kernels[-1]) - target,
            own - tf.matmul(target, self.kernels[-1], transpose_b=True),
        )
        return tf.reduce_sum(tf.square(tf.concat(errors, axis=1)), axis=1)


def with_states[Outputs](compute: Callable[[], Outputs]) -> tuple[Outputs, list[States]]:
    with recorded_states() as states:
        return compute(), states


def as_targets[Outputs](compute: Callable[[], Outputs]) -> tuple[Outputs, list[States]]:
    """Runs the teacher. No gradient flows into it."""
    outputs, states = with_states(compute)
    fixed = [(tf.stop_gradient(tf.cast(values, tf.float32)), layout) for values, layout in states]
    return tf.nest.map_structure(tf.stop_gradient, outputs), fixed


def student_options[Options: TrainingOptions](options: Options, teacher: Description) -> Options:
    """Returns options that start from the teacher's own layers, unless they name other weights or other widths."""
    if not teacher.config.is_bert:
        raise UserError(f"{teacher.name}: is a tagger without BERT, so it has no layers to learn from.")
    if options.init_checkpoint:
        return options
    if options.bert_config_file:
        config = Description.read(options.bert_config_file, None, options).config
        sizes = (*_WIDTHS, "num_attention_heads")
        if any(getattr(config, name) != getattr(teacher.config, name) for name in sizes):
            if teacher.config.variants:
                variant = teacher.config.variants[0].name
                raise UserError(f"{teacher.name}: a student of {variant} cannot have other widths. Pass --num_layers.")
            return options
    return dataclasses.replace(options, init_checkpoint=teacher.name)


def check_student(student: Description, teacher: Description) -> None:
    """Both models get the same batches, so they must read them in the same way."""
    if student.vocabulary and student.vocabulary.digest != teacher.known_vocabulary.digest:
        raise UserError(f"{student.name}: its {locations.VOCAB_FILE} is not that of the teacher, {teacher.name}.")
    kinds = [[variant.name for variant in model.config.variants] or ["BERT"] for model in (student, teacher)]
    if kinds[0] != kinds[1]:
        raise UserError(f"{student.name}: is a {kinds[0][0]}, but the teacher, {teacher.name}, is a {kinds[1][0]}.")
