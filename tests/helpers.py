import contextlib
import importlib.resources
import io
import json
import re
import string
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from wwm_tf.checkpoints import google_format
from wwm_tf.text.vocabulary import Vocabulary

ROOT = Path(__file__).parents[1]
PAD, UNK, CLS, SEP, MASK = range(5)


def demo_corpus():
    return importlib.resources.files("wwm_tf.cli").joinpath("demo_corpus.txt").read_text("utf-8")


_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused1]"]
_CHARACTERS = sorted(set("".join(demo_corpus().split()) + "我们吃葡萄去量贩唱歌买了寸蛋糕雨伞很字圖書館開門爱用训练"))
_LATIN = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase + string.digits]
VOCABULARY = Vocabulary((*_SPECIAL, *_CHARACTERS, *_LATIN, "ktv", "gpu", "play", "##ing", "##萄", "[", "]"))

# Every ideograph is a token here, so that a corpus can use each once and a token tells where it came from.
UNIQUE_VOCABULARY = Vocabulary((*_SPECIAL, "。", *map(chr, range(0x4E00, 0x9FA6))))

TINY_CONFIG = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "max_position_embeddings": 32,
    "type_vocab_size": 2,
    "initializer_range": 0.2,
}


def read_records(*paths):
    """Each feature of the records as one array, parsed by protobuf."""
    rows = []
    for serialized in tf.data.TFRecordDataset(list(map(str, paths))).as_numpy_iterator():
        features = tf.train.Example.FromString(serialized).features.feature
        rows.append({name: list(f.int64_list.value or f.float_list.value) for name, f in features.items()})
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def unmasked_ids(records):
    ids = records["input_ids"].copy()
    if "masked_lm_ids" in records:
        rows, slots = np.nonzero(records["masked_lm_weights"])
        ids[rows, records["masked_lm_positions"][rows, slots]] = records["masked_lm_ids"][rows, slots]
    return ids


def segments(records, vocabulary):
    """Each record's two segments as text, and whether the second is random."""
    for row, label in zip(unmasked_ids(records), records["next_sentence_labels"][:, 0], strict=True):
        text = "".join(vocabulary.token(index) for index in row if index not in (PAD, CLS))
        first, second, *_ = text.split("[SEP]")
        yield first, second, bool(label)


def read_checkpoint(prefix):
    return dict(google_format.Checkpoint(str(prefix)))


def without_idle_biases(tensors):
    """A one-layer reader's last two biases shift all of a softmax's scores alike, so only rounding moves them."""
    idle = ("cls/squad/output_bias", "bert/encoder/layer_0/output/LayerNorm/beta")
    return {name: tensor for name, tensor in tensors.items() if not (idle[0] in tensors and name in idle)}


def read_results(folder, name="eval_results.txt"):
    lines = (Path(folder) / name).read_text().splitlines()
    return {name: float(value) for name, value in (line.split(" = ") for line in lines)}


def assert_same_tensors(actual, expected, tolerance=0.0):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], atol=tolerance, rtol=0, err_msg=name)


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def write_lines(path, lines, encoding="utf-8", newline="\n"):
    Path(path).write_bytes("".join(line + newline for line in lines).encode(encoding))
    return str(path)


def write_json(path, value):
    return write_lines(path, [json.dumps(value, ensure_ascii=False)])


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").split("\n") if line]


def extracted_states(cli, input_file, **flags):
    """The last layer's, for each line, through extract_features.py."""
    cli("extract_features", input_file=input_file, output_file="features.jsonl", layers=-1, **flags)
    lines = read_json_lines("features.jsonl")
    return [np.array([token["layers"][0]["values"] for token in line["features"]]) for line in lines]


def run_card(folder):
    """Runs the code of a model card in its folder, and returns what that prints."""
    (code,) = re.findall(r"^```python\n(.*?)^```", Path(folder, "README.md").read_text("utf-8"), re.M | re.S)
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as printed:
        patch.syspath_prepend(Path(folder).absolute())
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.chdir(folder)
        exec(code, {})
    return printed.getvalue()
