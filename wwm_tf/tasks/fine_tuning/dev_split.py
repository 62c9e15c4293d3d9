"""Sets a part of the training examples aside as dev examples."""

import collections
import itertools
import logging
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.tasks import overlap
from wwm_tf.tasks.task_files import Stratum

_log = logging.getLogger(__name__)


def split[Example](
    origin: object, examples: Sequence[Example], stratum: Callable[[Example], Stratum], fraction: float
) -> tuple[list[Example], list[Example]]:
    """Returns the training part and the dev part, each in the file's order.

    The choice depends on the texts and their labels, but not on the seed or on the order of the rows. Examples with
    equal texts stay on one side, and every class keeps an example for training.
    """
    groups = overlap.groups(examples).tolist()
    sizes, members = collections.Counter(groups), collections.defaultdict[int, list[Any]](list)
    is_linked, share = overlap.in_large_chain(examples), fraction
    if 2 * fraction * len(examples) <= (free := int((~is_linked).sum())) > 0:
        share *= len(examples) / free  # The chain stays in training, and the other examples make up for it.
    elif is_linked.any():
        _log.warning("%s: most pairs are linked by equal texts, so some texts are in both training and dev.", origin)
        is_linked[:] = False
    for group, own, stays in zip(groups, _rarest([stratum(example) for example in examples]), is_linked, strict=True):
        if not stays:
            members[group].append(own)
    strata: dict[int, str | float] = {
        group: min(own) if isinstance(own[0], str) else statistics.fmean(own) for group, own in members.items()
    }
    # A group's number is a hash, so this order is random within each class, and follows the value for scores.
    ordered = sorted(strata, key=lambda group: (strata[group], group))
    chosen, owed = set[int](), 0.0
    for _, run in itertools.groupby(ordered, lambda group: isinstance(strata[group], str) and strata[group]):
        *others, last = run
        for group in (*others, last):
            if group == last and chosen.issuperset(others):
                break
            owed += share * sizes[group]
            if owed >= sizes[group] / 2:
                chosen.add(group)
                owed -= sizes[group]
        owed = min(max(owed, -0.5), 0.5)  # The next class makes up for rounding, but not for a large group.
    training = [example for group, example in zip(groups, examples, strict=True) if group not in chosen]
    dev = [example for group, example in zip(groups, examples, strict=True) if group in chosen]
    if not dev:
        raise UserError(
            f"{origin}: has too few different examples to set {fraction:g} of them aside. "
            "Pass a larger --eval_fraction, or an --eval_file."
        )
    _log.info(f"{origin}: {len(dev):,} of its {len(examples):,} examples are set aside as dev examples.")
    return training, dev


def _rarest(strata: Sequence[Stratum]) -> list[str | float]:
    """Lets an example's rarest class stand for all of its classes, because most combinations occur only once."""
    counts = collections.Counter(name for own in strata if isinstance(own, tuple) for name in own)
    return [min(sorted(own), key=counts.__getitem__, default="") if isinstance(own, tuple) else own for own in strata]
