"""The default training settings of a data set."""

import dataclasses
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
