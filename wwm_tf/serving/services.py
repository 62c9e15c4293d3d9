"""What a model can be asked, each as a way into rows and out of them, and as one computation between."""

import functools
from collections.abc import Callable

import tf_keras

from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling.encoder import Batch
from wwm_tf.modeling.execution import Execution
from wwm_tf.modeling.head_configs import ClassifierConfig, ReaderConfig
from wwm_tf.modeling.lexicon.matches import FEATURES as MATCH_FEATURES
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.serving import methods
from wwm_tf.tasks.classification.task import ClassificationTask
from wwm_tf.tasks.embedding import Embedder
from wwm_tf.tasks.fill_mask import MaskFiller
from wwm_tf.tasks.question_answering.answers import AnswerFinder
from wwm_tf.tasks.question_answering.task import ReadingTask
from wwm_tf.tasks.tagging.task import TaggingTask

_USUAL_LENGTH = 512


class Services:
    """Each part is built when it is first wanted, so a quantised model never builds the Keras one."""

    def __init__(self, description: Description, execution: Execution, max_seq_length: int | None = None) -> None:
        config, settings = description.config, description.settings
        config.check_length(max_seq_length or 0, "max_seq_length")
        # A head or a pooling keeps to the length that it was trained with.
        pooled_length = settings.pooling.max_length if settings.pooling else None
        trained_length = settings.max_seq_length if settings.head else pooled_length
        self.length = max_seq_length or trained_length or min(_USUAL_LENGTH, config.max_position_embeddings)
        self.description = description.with_settings(max_seq_length=self.length, do_lower_case=description.lower_cases)
        first = methods.OF_HEADS[settings.head.kind] if settings.head else "fill_mask"
        self.names = [first, *["embed"] * config.is_bert]
        self._execution = execution

    @functools.cached_property
    def task(self) -> ClassificationTask | ReadingTask | TaggingTask:
        description, head = self.description, self.description.settings.head
        if isinstance(head, ClassifierConfig):
            return ClassificationTask(description, head, self._execution)
        if isinstance(head, ReaderConfig):
            return ReadingTask(description, head, AnswerFinder.of(head), self._execution)
        assert head
        return TaggingTask(description, head, self._execution)

    @functools.cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.description, self.length)

    @functools.cached_property
    def mask_filler(self) -> MaskFiller:
        return MaskFiller(self.description)

    @functools.cached_property
    def model(self) -> tf_keras.Model:
        description = self.description
        return self.task.model if description.settings.head else BertPretrainer(description.config, self._execution)

    def computation(self, name: str) -> Callable[[Batch], Batch]:
        if name == "embed":
            return functools.partial(self.embedder.predictions, self.model.encoder)
        if name == "fill_mask":
            return functools.partial(self.mask_filler.predictions, self.model)
        return self.task.predictions

    def inputs(self, name: str) -> list[str]:
        """The features that a computation reads. Each is int32, [batch, some length]."""
        config, has_lexicon = self.description.config, self.description.settings.lexicon is not None
        features = ["input_ids", "input_mask", "segment_ids", *["pinyin_ids"] * (config.glyph_size > 0)]
        if name == "tag":
            lexical = [*MATCH_FEATURES, *["bigram_ids"] * (not config.is_bert)]
            return [*features, "character_positions", *(lexical if has_lexicon else ())]
        return features + ["masked_lm_positions"] * (name == "fill_mask")
