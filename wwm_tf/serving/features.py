"""Writes chosen layers' states for each token of each line, in the format of Google's extract_features.py."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import orjson
import tensorflow as tf

from wwm_tf.checkpoints import loading
from wwm_tf.checkpoints.description import Description
from wwm_tf.errors import UserError
from wwm_tf.io import progress, staging
from wwm_tf.modeling.encoder import Batch, BertEncoder
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.lines import read_lines
from wwm_tf.runtime.devices import Devices
from wwm_tf.runtime.predictor import Predictor
from wwm_tf.runtime.rows import Rows
from wwm_tf.text import inputs

_PAIR_MARK = " ||| "
_VALUES_AT_ONCE = 100_000_000  # Lines are read in groups whose states take at most 400 MB.
_LINES_AT_ONCE = 4096


class FeatureExtractor:
    def __init__(
        self,
        tensors: Mapping[str, np.ndarray],
        description: Description,
        layers: Sequence[int],
        length: int,
        devices: Devices,
        batch_size: int | None,
    ) -> None:
        config = description.config
        config.check_length(length, "--max_seq_length")
        devices.check_batch_size(batch_size or 0, "batch_size")
        with devices.strategy.scope():
            self._encoder = BertEncoder(config, devices.execution)
        if beyond := [layer for layer in layers if not -config.num_hidden_layers <= layer < config.num_hidden_layers]:
            raise UserError(
                f"--layers: layer {beyond[0]} does not exist. {description.name} has {config.num_hidden_layers} layers."
            )
        loading.load(self._encoder, tensors, description.name)
        self._is_chief = devices.is_chief
        self._description = description
        self._tokenizer = description.tokenizer()
        self._inserted_ids = set(description.inserted_ids)
        self._layers = layers
        self._length = length
        # A group of lines is a whole number of batches, and no batch is larger, however many the devices.
        fitting = _VALUES_AT_ONCE // (length * len(layers) * config.hidden_size)
        if devices.kind != "CPU" and not batch_size:
            batch_size = max(min(fitting // devices.replicas, devices.positions // length), 1) * devices.replicas
        self._group_size = max(min(fitting, _LINES_AT_ONCE) // (batch_size or 1), 1) * (batch_size or 1)
        self._predictor = Predictor(self._states, devices, length, batch_size)

    def write(self, source: DataFile, path: str) -> tuple[int, int]:
        """Returns how many lines there were, and how many of them were truncated."""
        total = sum(1 for _ in read_lines(source.path, source.encoding))  # This also finds a bad line before any work.
        if not total:
            raise UserError(f"{source}: is empty.")
        lines, cut = enumerate(read_lines(source.path, source.encoding)), 0
        # The other workers only help to compute.
        destination = staging.new_file(path) if self._is_chief else contextlib.nullcontext()
        with destination as stream, progress.bar("Extracting", total, "line") as bar:
            for group in map(dict, itertools.batched(lines, self._group_size)):
                rows, cuts = zip(*self._rows(list(group.values())), strict=True)
                outputs = self._predictor(Rows(rows), shows_progress=False)
                for index, row, output in zip(group, rows, outputs, strict=True):
                    if stream:
                        stream.write(self._line(index, row["input_ids"], output["states"]))
                cut += sum(cuts)
                bar.update(len(group))
        return total, cut

    def _rows(self, lines: Sequence[str]) -> Iterator[tuple[dict[str, np.ndarray], bool]]:
        pairs = [[*line.strip().rsplit(_PAIR_MARK, 1), ""][:2] for line in lines]
        if any(second for _, second in pairs):
            self._description.check_takes_pairs()
        return inputs.fitted_pairs(self._tokenizer, pairs, self._length)

    def _states(self, batch: Batch) -> Batch:
        every_layer = self._encoder(batch)
        return {"states": tf.cast(tf.stack([every_layer[layer] for layer in self._layers], axis=2), tf.float32)}

    def _line(self, index: int, ids: np.ndarray, states: np.ndarray) -> bytes:
        features = [
            {
                "token": self._tokenizer.vocabulary.token(token),
                "layers": [{"index": layer, "values": row} for layer, row in zip(self._layers, rows, strict=True)],
            }
            for token, rows in zip(ids.tolist(), states[: len(ids)].astype(np.float64).round(6), strict=True)
            if token not in self._inserted_ids
        ]
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
        return orjson.dumps({"linex_index": index, "features": features}, option=options)  # That is Google's key.
