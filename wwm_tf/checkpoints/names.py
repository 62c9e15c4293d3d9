"""Google's tensor names and PyTorch's, in one table."""

import re
from collections.abc import Collection

import numpy as np

# The first ending that fits is swapped. Otherwise the names differ only in their separators.
_ENDINGS = (
    ("cls/predictions/output_bias", "cls/predictions/bias"),
    ("cls/predictions/output_bias_ADD", "cls/predictions/bias_ADD"),
    ("cls/seq_relationship/output_weights", "cls/seq_relationship/weight"),
    ("cls/seq_relationship/output_bias", "cls/seq_relationship/bias"),
    ("LayerNorm/gamma", "LayerNorm/weight"),
    ("LayerNorm/beta", "LayerNorm/bias"),
    ("_embeddings", "_embeddings/weight"),
    ("_embeddings_ADD", "_embeddings_ADD/weight"),
    ("_embeddings/embedding", "_embeddings/embedding/weight"),
    ("/kernel", "/weight"),
)

# A classifier and a tagger share the first two.
_FINE_TUNED_NAMES = {
    "output_weights": "classifier.weight",
    "output_bias": "classifier.bias",
    "cls/squad/output_weights": "qa_outputs.weight",
    "cls/squad/output_bias": "qa_outputs.bias",
}

# PyTorch's decoder is a second name for these tensors.
TIED = {
    "cls.predictions.decoder.weight": "bert.embeddings.word_embeddings.weight",
    "cls.predictions.decoder.bias": "cls.predictions.bias",
    "cls.predictions.decoder_ADD.weight": "bert.embeddings.word_embeddings_ADD.weight",
}

GLYPHS, SPELLINGS = "bert/embeddings/glyph_embeddings/embedding", "bert/embeddings/pinyin_embeddings/spellings"
CHINESEBERT_PARTS, EXBERT_PARTS = re.compile("^bert/embeddings/(pinyin_|glyph_|map_fc)"), re.compile("_ADD")

# The parts that a checkpoint may lack, each as a whole, by how their tensors' names begin.
POOLER, MASKED_LM, NEXT_SENTENCE = "bert/pooler/", "cls/predictions/", "cls/seq_relationship/"
REPLACED_WORD = "cls/replaced_word/"
LABELS, SPAN, CRF, RNN, LEXICON = "output_", "cls/squad/", "crf/", "rnn/", "lexicon/"
FINE_TUNED = (LABELS, SPAN, CRF, RNN, LEXICON)
HEADS = {
    POOLER: "pooler",
    MASKED_LM: "masked-LM head",
    NEXT_SENTENCE: "next-sentence head",
    REPLACED_WORD: "head for replaced words",
    LABELS: "head for these labels",
    SPAN: "answer-span head",
    CRF: "CRF",
    RNN: "recurrent layer",
    LEXICON: "encoder for this lexicon",
}

_OPTIMIZER_STATE = re.compile(r"global_step|log2_loss_scale|beta[12]_power|.*/(adam_[mv]|lamb_[mv]|Adam(_1)?)")


def is_optimizer_state(name: str) -> bool:
    return _OPTIMIZER_STATE.fullmatch(name) is not None


def without_optimizer_state(stored: Collection[str]) -> list[str]:
    """TensorFlow 1 names an optimizer's slot after its variable, such as kernel/BERTAdam, whatever the optimizer."""

    def is_slot(name: str) -> bool:
        return any(name[: slash.start()] in stored for slash in re.finditer("/", name))

    return [name for name in stored if not (is_optimizer_state(name) or is_slot(name))]


def to_pytorch(name: str, tensor: np.ndarray) -> tuple[str, np.ndarray]:
    """Google's kernels are [in, out], and PyTorch's [out, in]."""
    if name in _FINE_TUNED_NAMES:
        return _FINE_TUNED_NAMES[name], tensor
    if name.endswith("/kernel"):
        tensor = np.ascontiguousarray(tensor.T)
    name = _swap_ending(name, _ENDINGS)
    return re.sub(r"layer_(\d+)", r"layer.\1", name).replace("/", "."), tensor


def to_google(name: str, tensor: np.ndarray) -> tuple[str, np.ndarray]:
    for ours, theirs in _FINE_TUNED_NAMES.items():
        if name == theirs:
            return ours, tensor
    name = re.sub(r"layer\.(\d+)", r"layer_\1", name).replace(".", "/")
    name = _swap_ending(name, tuple((theirs, ours) for ours, theirs in _ENDINGS))
    return name, tensor.T if name.endswith("/kernel") else tensor


def _swap_ending(name: str, endings: tuple[tuple[str, str], ...]) -> str:
    return next((name.removesuffix(old) + new for old, new in endings if name.endswith(old)), name)
