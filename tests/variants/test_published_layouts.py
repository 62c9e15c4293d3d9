"""ChineseBERT and exBERT in the layouts that their authors publish, against equations that share no code with ours.

The weights are random. Their names, their shapes and the equations follow the descriptions of the two models.
"""

import json
import string
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import extracted_states, write_json, write_lines
from torch.nn import functional

import wwm_tf

WIDTH, INNER, HEADS, LAYERS, POSITIONS = 12, 20, 3, 2, 16
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"银行走的，", "ok"]
CONFIG = {
    "vocab_size": len(TOKENS),
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_attention_heads": HEADS,
    "num_hidden_layers": LAYERS,
    "max_position_embeddings": POSITIONS,
    "type_vocab_size": 2,
    "hidden_act": "gelu",
}


class State(dict):
    """A PyTorch state dict, with the functions that its weights stand for."""

    def __init__(self):
        self._generator = torch.Generator().manual_seed(0)
        self.add("bert.embeddings.word_embeddings.weight", len(TOKENS), WIDTH)
        self.add("bert.embeddings.position_embeddings.weight", POSITIONS, WIDTH)
        self.add("bert.embeddings.token_type_embeddings.weight", 2, WIDTH)
        self.add_layer("bert.embeddings.LayerNorm", WIDTH)
        for layer in range(LAYERS):
            self.add_block(layer, "", WIDTH, INNER)
        self.add_layer("bert.pooler.dense", WIDTH, WIDTH)
        self.add_layer("cls.predictions.transform.dense", WIDTH, WIDTH)
        self.add_layer("cls.predictions.transform.LayerNorm", WIDTH)
        self.add("cls.predictions.bias", len(TOKENS))
        self["cls.predictions.decoder.weight"] = self["bert.embeddings.word_embeddings.weight"]

    def add(self, name, *shape, scale=0.5):
        self[name] = scale * torch.randn(shape, generator=self._generator)

    def add_layer(self, name, *shape, scale=0.5):
        self.add(f"{name}.weight", *shape, scale=scale)
        self.add(f"{name}.bias", shape[0])

    def add_block(self, layer, suffix, attention_width, inner):
        scope = f"bert.encoder.layer.{layer}"
        for role in ("query", "key", "value"):
            self.add_layer(f"{scope}.attention{suffix}.self.{role}", attention_width, WIDTH)
        self.add_layer(f"{scope}.attention{suffix}.output.dense", WIDTH, attention_width)
        self.add_layer(f"{scope}.attention{suffix}.output.LayerNorm", WIDTH)
        self.add_layer(f"{scope}.intermediate{suffix}.dense", inner, WIDTH)
        self.add_layer(f"{scope}.output{suffix}.dense", WIDTH, inner)
        self.add_layer(f"{scope}.output{suffix}.LayerNorm", WIDTH)

    def linear(self, name, x):
        return x @ self[f"{name}.weight"].T + self[f"{name}.bias"]

    def norm(self, name, x):
        return functional.layer_norm(x, [WIDTH], self[f"{name}.weight"], self[f"{name}.bias"], eps=1e-12)

    def table(self, name):
        return self[f"bert.embeddings.{name}.weight"]

    def block(self, layer, suffix, heads, x):
        attention, scope = f"bert.encoder.layer.{layer}.attention{suffix}", f"bert.encoder.layer.{layer}"
        queries, keys, values = (
            self.linear(f"{attention}.self.{role}", x).chunk(heads, dim=1) for role in ("query", "key", "value")
        )
        mixed = [(q @ k.T / q.shape[1] ** 0.5).softmax(1) @ v for q, k, v in zip(queries, keys, values, strict=True)]
        x = self.norm(
            f"{attention}.output.LayerNorm", x + self.linear(f"{attention}.output.dense", torch.hstack(mixed))
        )
        inner = functional.gelu(self.linear(f"{scope}.intermediate{suffix}.dense", x))
        return self.norm(f"{scope}.output{suffix}.LayerNorm", x + self.linear(f"{scope}.output{suffix}.dense", inner))

    def masked_lm(self, x, table, bias):
        x = functional.gelu(self.linear("cls.predictions.transform.dense", x))
        return (self.norm("cls.predictions.transform.LayerNorm", x) @ table.T + bias).softmax(0)


def assert_fills_the_mask(folder, text, tokens, probabilities):
    (candidates,) = wwm_tf.load(folder).fill_mask(text, top_k=4)
    expected = [float(probabilities[tokens.index(candidate.token)]) for candidate in candidates]
    assert len(candidates) == 4
    assert [candidate.probability for candidate in candidates] == pytest.approx(expected, abs=5e-5)


def assert_bundle_holds(state, folder):
    written = torch.load(f"{folder}/pytorch_model.bin", weights_only=True)
    assert written.keys() == state.keys()
    assert all(torch.equal(written[name], tensor) for name, tensor in state.items())


def test_chinesebert(cli):
    symbols = [*"012345", *string.ascii_lowercase]

    def spelled(syllable):
        return [symbols.index(symbol) for symbol in syllable.ljust(8, "0")]

    state = State()
    state.add("bert.embeddings.pinyin_embeddings.embedding.weight", 32, 128)
    state.add_layer("bert.embeddings.pinyin_embeddings.conv", WIDTH, 128, 2, scale=0.1)
    state.add("bert.embeddings.glyph_embeddings.embedding.weight", len(TOKENS), 1728)
    state.add_layer("bert.embeddings.glyph_map", WIDTH, 1728, scale=0.03)
    state.add_layer("bert.embeddings.map_fc", WIDTH, 3 * WIDTH)
    state["cls.predictions.decoder.bias"] = state["cls.predictions.bias"]
    Path("model/config").mkdir(parents=True)
    torch.save(state | {"bert.embeddings.position_ids": torch.arange(POSITIONS)[None]}, "model/pytorch_model.bin")
    write_lines("model/vocab.txt", TOKENS)
    write_json("model/config.json", CONFIG | {"architectures": ["GlyceBertForMaskedLM"], "model_type": "bert"})
    numbers = {symbol: number for number, symbol in enumerate(symbols)}
    write_json("model/config/pinyin_map.json", {"idx2char": symbols, "char2idx": numbers})
    # A listed syllable of neutral tone ends in 5. One that is not listed, such as zou3 or le, is spelled as it is.
    listed = {syllable: spelled(syllable) for syllable in ("yin2", "hang2", "xing2")} | {"de": spelled("de5")}
    write_json("model/config/pinyin2tensor.json", listed)

    def states(tokens, syllables):
        ids = [TOKENS.index(token) for token in ["[CLS]", *tokens, "[SEP]"]]
        letters = state.table("pinyin_embeddings.embedding")[torch.tensor([*map(spelled, ["", *syllables, ""])])]
        kernel, bias = (state[f"bert.embeddings.pinyin_embeddings.conv.{name}"] for name in ("weight", "bias"))
        sounds = (letters[:, :-1] @ kernel[:, :, 0].T + letters[:, 1:] @ kernel[:, :, 1].T + bias).amax(dim=1)
        glyphs = state.linear("bert.embeddings.glyph_map", state.table("glyph_embeddings.embedding")[ids])
        x = state.linear("bert.embeddings.map_fc", torch.hstack([state.table("word_embeddings")[ids], sounds, glyphs]))
        x += state.table("position_embeddings")[: len(ids)] + state.table("token_type_embeddings")[0]
        x = state.norm("bert.embeddings.LayerNorm", x)
        for layer in range(LAYERS):
            x = state.block(layer, "", HEADS, x)
        return x

    # The character 行 has two readings, and 了 is not in the vocabulary but keeps its sound.
    expected = states([*"银行的，行走", "[UNK]", "ok"], ["yin2", "hang2", "de5", "", "xing2", "zou3", "le", ""])
    (actual,) = extracted_states(cli, write_lines("text", ["银行的，行走了OK"]), init_checkpoint="model")
    np.testing.assert_allclose(actual, expected, atol=5e-5, rtol=0)

    masked = states(["银", "[MASK]", "的"], ["yin2", "", "de5"])[2]
    probabilities = state.masked_lm(masked, state.table("word_embeddings"), state["cls.predictions.bias"])
    assert_fills_the_mask("model", "银[MASK]的", TOKENS, probabilities)

    cli("convert_to_pytorch", "model", "bundle")
    assert_bundle_holds(state, "bundle")
    assert json.loads(Path("bundle/config/pinyin_map.json").read_text())["char2idx"] == numbers
    assert listed.items() <= json.loads(Path("bundle/config/pinyin2tensor.json").read_text()).items()
    assert [np.load(path).shape for path in Path("bundle/config").glob("*.npy")] == [(len(TOKENS), 24, 24)] * 3


@pytest.mark.slow
def test_exbert(cli):
    added, extension_heads = ["renal", "insulin"], 2
    tokens = [*TOKENS, *added]
    state = State()
    state.add("bert.embeddings.word_embeddings_ADD.weight", len(added), WIDTH)
    for layer in range(LAYERS):
        state.add_block(layer, "_ADD", 8, 6)
        state.add_layer(f"bert.encoder.layer.{layer}.gate_ADD", 1, WIDTH)
    state["cls.predictions.decoder_ADD.weight"] = state.table("word_embeddings_ADD")
    state.add("cls.predictions.bias_ADD", len(added))
    state.add_layer("cls.seq_relationship", 2, WIDTH)
    torch.save(dict(state), "Best_stat_dic_exBERT")
    sizes = {"vocab_size": len(added), "hidden_size": 8, "intermediate_size": 6, "num_attention_heads": extension_heads}
    flags = {
        "bert_config_file": write_json("bert_config.json", CONFIG),
        "extension_config_file": write_json("bert_config_ex.json", CONFIG | sizes),
        "vocab_file": write_lines("vocab.txt", tokens),
    }

    def states(first, second=()):
        ids = torch.tensor([tokens.index(token) for token in [*first, *second]])
        is_added = ids >= len(TOKENS)
        # As in the original, each token also gets row 0 of the other table, and the first segment gets no vector.
        x = state.table("word_embeddings")[torch.where(is_added, 0, ids)]
        x += state.table("word_embeddings_ADD")[torch.where(is_added, ids - len(TOKENS), 0)]
        x[len(first) :] += state.table("token_type_embeddings")[1]
        x = state.norm("bert.embeddings.LayerNorm", x + state.table("position_embeddings")[: len(ids)])
        for layer in range(LAYERS):
            gate = state.linear(f"bert.encoder.layer.{layer}.gate_ADD", x).sigmoid()
            x = gate * state.block(layer, "", HEADS, x) + (1 - gate) * state.block(layer, "_ADD", extension_heads, x)
        return x

    expected = states(["[CLS]", "银", "insulin", "[SEP]"], ["renal", "ok", "[SEP]"])
    pair = write_lines("text", ["银 insulin ||| renal ok"])
    (actual,) = extracted_states(cli, pair, init_checkpoint="Best_stat_dic_exBERT", **flags)
    np.testing.assert_allclose(actual, expected, atol=5e-5, rtol=0)

    cli("convert_to_pytorch", "Best_stat_dic_exBERT", "bundle", **flags)
    assert_bundle_holds(state, "bundle")
    second_config = json.loads(Path("bundle/bert_config_ex.json").read_text())
    assert (CONFIG | sizes).items() <= second_config.items() and "architectures" not in second_config
    table = torch.vstack([state.table("word_embeddings"), state.table("word_embeddings_ADD")])
    bias = torch.hstack([state["cls.predictions.bias"], state["cls.predictions.bias_ADD"]])
    probabilities = state.masked_lm(states(["[CLS]", "insulin", "[MASK]", "[SEP]"])[2], table, bias)
    assert_fills_the_mask("bundle", "insulin[MASK]", tokens, probabilities)
