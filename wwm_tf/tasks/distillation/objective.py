"""The objective of a task's student: to match the teacher's outputs and hidden states. It reads no labels."""

import tensorflow as tf

from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch
from wwm_tf.tasks.model import TaskModel
from wwm_tf.training.imitation import Projections, as_targets, with_states


class DistillationObjective:
    def __init__(self, student: TaskModel, teacher: TaskModel, temperature: float) -> None:
        self.model, self.teacher, self._temperature = student, teacher, temperature
        # As a part of the student, they are trained, saved and resumed with it.
        student.projections = Projections(student.encoder.config, teacher.encoder.config)

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        rows = tf.reduce_sum(tf.cast(batch["input_mask"][:, 0], tf.float32))
        return {"output_loss": rows, "hidden_loss": rows}

    def sums(self, batch: Batch, keys: DropoutKeys | None) -> dict[str, tf.Tensor]:
        student = self.model
        target, target_states = as_targets(lambda: self.teacher.logits(batch, None))
        own, own_states = with_states(lambda: student.logits(batch, keys))
        if student.gives_vectors:
            losses = student.projections.vector_distances(own, target)
        else:
            losses = student.divergences(own, target, batch, self._temperature)
        hidden_loss = student.projections.hidden_loss(own_states, target_states)
        return {"output_loss": tf.reduce_sum(losses), "hidden_loss": hidden_loss}
