"""The model that a config and a head's config describe."""

import tf_keras

from wwm_tf.modeling.classifier import BertClassifier
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.execution import PLAIN, Execution
from wwm_tf.modeling.head_configs import ClassifierConfig, HeadConfig, ReaderConfig, TaggerConfig
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.modeling.reader import BertReader
from wwm_tf.modeling.tagger import Tagger


def build(
    config: BertConfig, head: HeadConfig | None, execution: Execution = PLAIN, detects_words: bool = False
) -> tf_keras.Model:
    match head:
        case ClassifierConfig():
            return BertClassifier(config, head, execution)
        case ReaderConfig():
            return BertReader(config, execution)
        case TaggerConfig():
            return Tagger(config, head, execution)
    return BertPretrainer(config, execution, detects_words)
