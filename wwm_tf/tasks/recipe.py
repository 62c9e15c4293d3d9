"""The settings that a data set's name stands for. Needs no TensorFlow."""

import dataclasses
from collections.abc import Mapping, Sequence


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The first four are the defaults of the flags of the same names."""

    max_seq_length: int
    num_train_epochs: float
    learning_rate: float
    train_batch_size: int = 32
    # The files of the download that their names would not give away, by split.
    file_names: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
