"""Distils a pre-trained model on plain text: the student also learns its masked-LM predictions and hidden states."""

import dataclasses
import logging

import tensorflow as tf

from wwm_tf.checkpoints import loading
from wwm_tf.checkpoints.opening import StoredModel
from wwm_tf.errors import UserError
from wwm_tf.modeling import divergences
from wwm_tf.modeling.dropout import DropoutKeys
from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.pretraining.objective import PretrainingObjective
from wwm_tf.training.imitation import Projections, as_targets, check_student, with_states
from wwm_tf.training.run import TrainingPlan

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class DistillingObjective:
    plain: PretrainingObjective
    teacher: BertPretrainer
    temperature: float | None  # It is None if the teacher has no masked-LM head to learn from.

    @property
    def model(self) -> BertPretrainer:
        return self.plain.model

    def counts(self, batch: Batch) -> dict[str, tf.Tensor]:
        counts = self.plain.counts(batch)
        counts["hidden_loss"] = tf.reduce_sum(tf.cast(batch["input_mask"][:, 0], tf.float32))
        return counts | ({"output_loss": counts["masked_lm_loss"]} if self.temperature else {})

    def sums(self, batch: Batch, keys: DropoutKeys | None) -> dict[str, tf.Tensor]:
        targets, target_states = as_targets(lambda: self.teacher(batch))
        logits, states = with_states(lambda: self.model(batch, keys))
        sums = self.plain.sums_of(logits, batch)
        sums["hidden_loss"] = self.model.projections.hidden_loss(states, target_states)
        if self.temperature:
            losses = divergences.of_softmax(logits["masked_lm"], targets["masked_lm"], self.temperature)
            sums["output_loss"] = tf.reduce_sum(
                losses * self.model.mask_layout(batch).flatten(batch["masked_lm_weights"])
            )
        return sums


def adapted(plan: TrainingPlan, stored: StoredModel, teacher: BertPretrainer, temperature: float) -> TrainingPlan:
    """Returns the plan with the teacher's losses added. `teacher` is a new model for the weights of `stored`."""
    assert isinstance(plan.objective, PretrainingObjective)
    described, student = stored.encoder_description, plan.description
    check_student(student, described)
    if not (has_head := loading.load(teacher, stored.tensors, described.name).fills_masks):
        _log.info("%s has no trained masked-LM head, so only its hidden states are learnt.", described.name)
    elif (size := student.config.total_vocab_size) != described.config.total_vocab_size:
        raise UserError(
            f"{student.name}: has vocab_size {size}, not the teacher's {described.config.total_vocab_size}."
        )
    plan.objective.model.projections = Projections(student.config, described.config)
    return dataclasses.replace(
        plan,
        objective=DistillingObjective(plan.objective, teacher, temperature if has_head else None),
        identity={**plan.identity, "teacher": stored.weights.fingerprint(), "softmax_temperature": temperature},
    )
