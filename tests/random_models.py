"""Tiny fine-tuned models with random weights, for tests that need every kind of head but no training."""

import os

import examples

from wwm_tf import catalog
from wwm_tf.checkpoints import google_format
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.sentence_pooling import Pooling
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.execution import PLAIN
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.tasks.classification.head import ClassifierConfig, MultiLabelConfig, RegressorConfig
from wwm_tf.tasks.embedding.head import EmbeddingHead
from wwm_tf.tasks.multiple_choice.head import ChoiceHead
from wwm_tf.tasks.question_answering.head import AnswerHeadConfig
from wwm_tf.tasks.tagging.head import PointerConfig, TaggerConfig

HEADS = {
    "classifier": ClassifierConfig((examples.GOOD, examples.BAD), takes_pairs=False),
    "multi_label": MultiLabelConfig(("甲", "乙", "丙"), takes_pairs=False),
    "regressor": RegressorConfig(takes_pairs=True, mean=2.0, deviation=3.0),
    "reader": AnswerHeadConfig(doc_stride=8, max_query_length=8),
    "tagger": TaggerConfig(("O", "B-LOC", "I-LOC", "B-PER", "I-PER"), "crf", has_character_loss=True),
    "pointer": PointerConfig(("LOC", "PER"), longest_entity=3),
    "chooser": ChoiceHead(),
    "embedder": EmbeddingHead(),
    "pretrained": None,
}


def described(kind, **sizes):
    pooling = Pooling("mean", True) if kind == "embedder" else None
    settings = Settings(True, max_seq_length=32, head=HEADS[kind], pooling=pooling)
    return Description(kind, BertConfig(**examples.CONFIG | sizes), examples.VOCABULARY, settings)


def built(description, seed=0, execution=PLAIN):
    head = description.settings.head
    model = catalog.task_of(head).model(description, execution) if head else BertPretrainer(description.config)
    weights.randomize(model, seed, 0.2)
    return model


def write(folder, kind, description=None, **sizes):
    os.makedirs(folder)
    (description := description or described(kind, **sizes)).write(str(folder))
    tensors = {name: value + 0.01 for name, value in weights.by_name(built(description)).items()}
    google_format.write(f"{folder}/bert_model.ckpt", tensors)
    return str(folder)
