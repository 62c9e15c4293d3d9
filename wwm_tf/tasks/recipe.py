"""The default training settings of a data set."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence


@dataclasses.dataclass(frozen=True)
class Recipe:
    """All fields but `file_names` are the defaults of the options with the same names."""

    max_seq_length: int
    num_train_epochs: float
    learning_rate: float
    train_batch_size: int = 32
    # For each split, the names of the data set's files, where --data_dir could not tell them from the usual words.
    file_names: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    optimizer: str = "adamw"


# Without Adam's bias correction, a short run's steps are several times too large, and a head that reads only [CLS]
# often fails to learn. The data sets of the papers keep BERT's own optimizer.
stable_recipe = functools.partial(Recipe, optimizer="adamw_corrected")
