"""Strict entity precision, recall and F1: an entity is right only with its exact span and type."""

import collections
from collections.abc import Iterable, Sequence

from wwm_tf.tasks.scores import Scores, Tally
from wwm_tf.text.tags import Entity


def score(wanted: Sequence[Iterable[Entity]], predicted: Sequence[Iterable[Entity]]) -> Scores:
    """Each holds the entities of every sentence."""
    true, found = (
        {(number, entity) for number, entities in enumerate(sentences) for entity in entities}
        for sentences in (wanted, predicted)
    )
    tally = Tally(*(collections.Counter(entity.type for _, entity in group) for group in (true, found, true & found)))
    return Scores(
        dict(zip(("eval_precision", "eval_recall", "eval_f1"), tally.rates(), strict=True)), tally.table("type")
    )
