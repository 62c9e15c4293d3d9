import json
import random
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pypinyin
import pytest
import tensorflow as tf
import torch
from helpers import VOCABULARY, extracted_states, read_checkpoint, read_records, write_lines

from wwm_tf.checkpoints import loading, locations, torch_file
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.opening import read_tensors
from wwm_tf.errors import UserError
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.pretraining.inputs import masking_for
from wwm_tf.pretraining.records import batches
from wwm_tf.pretraining.records.record_files import RecordSet
from wwm_tf.text import inputs, pinyin
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.variants.chinesebert import glyphs
from wwm_tf.variants.chinesebert.layout import GLYPHS, SPELLINGS

FONTS = [f"{matplotlib.get_data_path()}/fonts/ttf/DejaVu{name}.ttf" for name in ("Sans", "Serif", "SansMono")]


def sounds(text):
    return [pinyin.SYLLABLES[number] for number in pinyin.read(text)[0]]


@pytest.fixture
def golden(reference):
    return reference / "golden/chinesebert"


def test_ids_states_and_logits_match_the_original(cli, golden):
    expected, weights = json.loads((golden / "expected.json").read_text()), locations.find_weights(str(golden))
    description = Description.read("golden", weights)
    model = BertPretrainer(description.config)
    loaded = loading.load(model, read_tensors(weights), "golden")
    extracted = extracted_states(cli, golden / "sentences.txt", init_checkpoint=golden)
    for sentence, states in zip(expected["sentences"], extracted, strict=True):
        row = inputs.joined(description.vocabulary, description.tokenizer().tokenize(sentence["text"]))
        assert row["input_ids"].tolist() == sentence["input_ids"]
        assert loaded.tensors[SPELLINGS][row["pinyin_ids"]].tolist() == sentence["pinyin_ids"]
        np.testing.assert_allclose(states, sentence["last_hidden_state"], atol=5e-5, rtol=0)
        row |= {"input_mask": np.ones(len(states)), "masked_lm_positions": expected["mlm_positions"]}
        batch = {name: tf.constant(np.array([values], np.int32)) for name, values in row.items()}
        batch |= {"masked_lm_weights": tf.ones([1, 3])}
        np.testing.assert_allclose(model(batch)["masked_lm"][:3], sentence["mlm_logits"], atol=5e-5, rtol=0)


def test_the_released_layout_comes_back_from_a_zip_and_through_googles_format(cli, golden):
    cli("convert_to_tf", shutil.make_archive("released", "zip", golden.parent, golden.name), "tf")
    for _ in range(2):  # An earlier export is replaced, its inner folder too.
        assert "no class for ChineseBERT" in cli("convert_to_pytorch", "tf", "bundle")
    ours = torch.load("bundle/pytorch_model.bin", weights_only=True)
    # The golden file has PyTorch's old form, which its safe loader refuses. The test above checks what we read from it.
    theirs = torch_file.read(str(golden / "pytorch_model.bin"))
    assert theirs.keys() - ours.keys() == {"bert.embeddings.position_ids"}
    assert all(torch.equal(tensor, torch.tensor(theirs[name])) for name, tensor in ours.items())
    ours, theirs = (
        json.loads((folder / "config/pinyin2tensor.json").read_text()) for folder in (Path("bundle"), golden)
    )
    assert all(ours.get(syllable, ids) == ids for syllable, ids in theirs.items())
    assert ours["de"] == [9, 10, 5, 0, 0, 0, 0, 0]
    assert [np.load(path).shape for path in Path("bundle/config").glob("*.npy")] == [(144, 24, 24)] * 3
    Path("bundle/config/pinyin2tensor.json").unlink()
    assert "pinyin2tensor.json: no such file" in cli.fails("fill_mask", "bundle", "银[MASK]")


def test_pinyin_is_read_in_context():
    assert sounds("银行，行走a绿") == ["yin2", "hang2", "", "xing2", "zou3", "", "lv4"]


def test_every_reading_has_a_number_that_never_changes():
    assert (len(pinyin.SYLLABLES), pinyin.SYLLABLES.index("hang2")) == (4441, 2052)
    for code in random.Random(0).sample(sorted(pypinyin.constants.PINYIN_DICT), 3000):
        (theirs,) = pypinyin.lazy_pinyin(chr(code), pypinyin.Style.TONE3, errors=lambda _: [""])
        assert sounds(chr(code)) == [theirs] or "ê" in theirs


def test_pinyin_is_pypinyins_on_real_text(reference):
    text = (reference / "data/corpus/wiki.txt").read_text("utf-8")[:60_000]
    theirs = pypinyin.lazy_pinyin(text, pypinyin.Style.TONE3, errors=lambda run: [""] * len(run))
    assert sounds(text) == theirs


@pytest.mark.parametrize("dynamic", [False, True])
def test_pinyin_never_gives_a_masked_character_away(cli, dynamic):
    vocabulary = Vocabulary(("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"我爱茶猫银行旅"))
    vocabulary.write("vocab.txt")
    write_lines("text", ["我爱茶", "我爱猫", "我爱银行", "我爱旅行"])
    flags = {"input_file": "text", "input_layout": "lines", "vocab_file": "vocab.txt", "output_file": "records"}
    flags |= {"recipe": "chinesebert", "max_seq_length": 8, "dupe_factor": 300, "whole_word_prob": 0}
    cli("create_pretraining_data", dynamic_masking=dynamic, **flags)
    records = RecordSet.open(["records"])
    context = tf.distribute.InputContext()
    (batch,) = batches.evaluation_batches(records, masking_for(records, vocabulary), 1200, 1200, context)
    heard = {}
    for ids, numbers in zip(batch["input_ids"].numpy(), batch["pinyin_ids"].numpy(), strict=True):
        text = "".join(map(vocabulary.token, ids[ids > 3]))
        heard.setdefault(text, set()).add(" ".join(pinyin.SYLLABLES[number] or "-" for number in numbers[ids > 3]))
    assert heard["我爱[MASK]"] == {"wo3 ai4 -"}
    assert heard["我爱[MASK]行"] == {"wo3 ai4 - xing2"}
    assert heard["[MASK]爱银行"] == {"- ai4 yin2 hang2"}
    assert heard["我爱我"] == {"wo3 ai4 wo3"}


@pytest.mark.slow
def test_the_recipe_makes_a_tenth_single_sentences_and_masks_a_tenth_by_character(cli):
    VOCABULARY.write("vocab.txt")
    write_lines("text", ["我们吃葡萄。" * 30_000])
    flags = {"input_file": "text", "vocab_file": "vocab.txt", "output_file": "records", "max_seq_length": 62}
    assert "masked during training, no pairs" in cli("create_pretraining_data", recipe="chinesebert", **flags)
    lengths = read_records("records")["input_mask"].sum(axis=1)
    assert (lengths == 8).mean() == pytest.approx(0.1, abs=0.015)
    assert (lengths == 62).mean() == pytest.approx(0.9, abs=0.015)
    records = RecordSet.open(["records"])
    context = tf.distribute.InputContext()
    (batch,) = batches.evaluation_batches(records, masking_for(records, VOCABULARY), 3000, 3000, context)
    counts = [(batch["masked_lm_ids"].numpy() == VOCABULARY.ids[character]).sum(axis=1) for character in "我们葡萄"]
    is_split = (counts[0] != counts[1]) | (counts[2] != counts[3])  # Masking by character splits a word 9 times in 10.
    assert is_split[lengths[:3000] == 62].mean() == pytest.approx(0.09, abs=0.02)


@pytest.mark.slow
def test_from_a_plain_bert_it_computes_that_berts_states(cli, tiny):
    flags = {"recipe": "chinesebert", "max_seq_length": 24}
    cli("create_pretraining_data", input_file=tiny.corpus, vocab_file=tiny.vocab, output_file="records", **flags)
    flags |= {"input_file": "records", "init_checkpoint": tiny.model, "output_dir": "model", "train_batch_size": 2}
    flags |= {"do_train": True, "num_train_steps": 1, "learning_rate": 0}
    assert "needs --glyph_files" in cli.fails("run_pretraining", **flags)
    assert "Chinese ones" in cli("run_pretraining", glyph_files=",".join(FONTS), **flags)
    assert "has no pinyin" in cli.fails("run_pretraining", "--do_eval", eval_file=tiny.records, output_dir="model")
    lines = write_lines("lines", ["图书馆每天早上八点开门。"])
    grown, plain = (extracted_states(cli, lines, init_checkpoint=model)[0] for model in ("model", tiny.model))
    np.testing.assert_allclose(grown, plain, atol=2e-6, rtol=0)
    assert read_checkpoint("model/model.ckpt-1")[GLYPHS][VOCABULARY.ids["a"]].any()


def test_glyphs_come_font_by_font_from_fonts_or_arrays(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=[len(VOCABULARY), 24, 24]).astype(np.uint8)
    np.save(array := str(tmp_path / "font.npy"), pixels)
    table = glyphs.read([FONTS[0], array, FONTS[1]], VOCABULARY, len(VOCABULARY)).reshape(-1, 3, 576)
    assert table[:, 0].any(axis=1).tolist() == table[:, 2].any(axis=1).tolist()
    assert [table[VOCABULARY.ids[token], 0].any() for token in ("a", "##a", "我", "[MASK]")] == [1, 1, 0, 0]
    assert np.corrcoef(table[:, 1].ravel(), pixels.ravel())[0, 1] > 0.99
    np.save(array, np.array([print], object))
    for paths, expected in (
        ([array] * 3, "not an array of pixels"),
        ([__file__] * 3, "not a TrueType"),
        (FONTS[:2], "not 2"),
    ):
        with pytest.raises(UserError, match=expected):
            glyphs.read(paths, VOCABULARY, len(VOCABULARY))
