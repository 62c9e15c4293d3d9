"""Decides whether a training file calls for GlobalPointer, and sizes that head to the file's entities."""

import collections
import logging
from collections.abc import Sequence

from wwm_tf.errors import UserError, some_of
from wwm_tf.tasks.tagging.characters import TaggedCharacters
from wwm_tf.tasks.tagging.head import PointerConfig
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence

MAX_TYPES = 200  # Each type has a score for every pair of a window's characters.
_FEW_ENTITIES, _NEGLIGIBLE_SHARE = 5, 0.005
# The loss puts zero where a span is an entity half of the time, but F1 is highest if less likely spans count too.
_MARGIN = 0.75

_log = logging.getLogger(__name__)


def is_called_for(training: Sequence[TaggedSentence]) -> bool:
    """Tells whether tags would lose more than a few entities, because those overlap others."""
    total = lost = 0
    for sentence in training:
        characters, entities = TaggedCharacters.of(sentence.text), sentence.entities or ()
        total += (count := len(characters.spans(entities)))
        lost += count - len(characters.from_text(entities))
    if is_nested := lost > max(_FEW_ENTITIES, _NEGLIGIBLE_SHARE * total) and len(_types(training)) <= MAX_TYPES:
        _log.info(f"{lost:,} of {total:,} entities overlap another, so the default head is global_pointer.")
    return is_nested


def new_head(training: Sequence[TaggedSentence]) -> PointerConfig:
    if len(types := _types(training)) > MAX_TYPES:
        raise UserError(
            f"The training file has {len(types):,} entity types. The limit of global_pointer is {MAX_TYPES}."
        )
    _log.info("Head global_pointer, with %d types: %s.", len(types), some_of(types, 12))
    starts = (collections.Counter(entity.start for entity in sentence.entities or ()) for sentence in training)
    most_at_a_start = max(max(counts.values(), default=0) for counts in starts)
    return PointerConfig(
        tuple(sorted(types)),
        longest_entity=max(entity.end - entity.start for sentence in training for entity in sentence.entities or ()),
        spans_per_character=max(PointerConfig.spans_per_character, 2 * most_at_a_start),
        margin=_MARGIN,
    )


def _types(training: Sequence[TaggedSentence]) -> set[str]:
    return {entity.type for sentence in training for entity in sentence.entities or ()}
