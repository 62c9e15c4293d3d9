"""The hooks through which a variant changes pre-training records. Each is in the variant's module `records`."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Self

import numpy as np

from wwm_tf import catalog
from wwm_tf.checkpoints.description import Description
from wwm_tf.modeling.config import BertConfig
from wwm_tf.pretraining.create.token_store import TokenStore
from wwm_tf.pretraining.masking import Masking, MaskingStep
from wwm_tf.text.tokens import Annotator
from wwm_tf.text.vocabulary import Vocabulary

type Features = dict[str, np.ndarray]  # Each is [batch, width].
type Transform = Callable[[Features, np.random.Generator], Features]


@dataclasses.dataclass(frozen=True)
class RecordHooks:
    """A subclass's fields are keys of the metadata file. Their defaults stand for records without the variant."""

    @classmethod
    def for_creation(cls, options: Any, vocabulary: Vocabulary, config: BertConfig | None) -> Self:
        """Returns what new records get. `config` is that of the model that the vocabulary belongs to."""
        return cls()

    @classmethod
    def for_features(cls, names: Collection[str]) -> Self:
        """Returns what records without a metadata file have, from the names of their features."""
        return cls()

    def annotator(self, vocabulary: Vocabulary, do_lower_case: bool) -> Annotator | None:
        return None

    def transform(self, options: Any, store: TokenStore, vocabulary: Vocabulary) -> Transform | None:
        """Returns a step that changes the examples before they are masked. It must be picklable."""
        return None

    def masker(self, options: Any, store: TokenStore, vocabulary: Vocabulary, usual: Masking) -> Transform | None:
        """Returns a step that takes the place of the `usual` static masking. It must be picklable."""
        return None

    def masking_step(self, vocabulary: Vocabulary) -> MaskingStep | None:
        return None

    @property
    def swaps_segments(self) -> bool:
        """Whether the task for pairs is sentence order: B always follows A, and label 1 means that they are swapped."""
        return False

    @property
    def replacement_name(self) -> str | None:
        """What `wwm-tf inspect` calls the replacement of a masked token, if it is not a random token."""
        return None

    def features(self, is_masked: bool) -> dict[str, int]:
        """Returns the added features, each with the number of its possible values. Each has a value per token."""
        return {}

    def count(self, features: Features) -> dict[str, int]:
        """Returns counts for the summary. Each key is the text that follows its count there."""
        return {}

    @property
    def token_signs(self) -> Mapping[str, str]:
        """The signs with which `wwm-tf inspect` shows the markers that the variant inserts, by token."""
        return {}

    def describe(self, example: Features, written: Callable[[np.ndarray], str]) -> Iterator[str]:
        """Yields further lines for `wwm-tf inspect`.

        The example also has "original_ids", which are its ids before masking. `written` turns ids into text.
        """
        yield from ()

    def check_combined(self, others: Collection["RecordHooks"]) -> None:
        """Refuses new records that cannot also have these other variants. It runs before the corpus is read."""

    def check_fit(self, records_name: str, description: Description, recipe: str | None) -> None:
        """Refuses records that do not suit the model or the recipe."""

    def check_alike(self, other: Self, names: str) -> None:
        """Refuses evaluation records that were not made like the training records."""

    def trained(self, description: Description) -> Description:
        """Returns the model as it is after training on these records."""
        return description

    def extra_head(self, config: BertConfig) -> Any:
        """Returns the `ExtraHead` whose labels the records have, or None."""


def record_hook_types() -> list[type[RecordHooks]]:
    return catalog.variant_hooks("records")
