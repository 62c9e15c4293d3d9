import lexicon_equations
import numpy as np
import pytest
import tensorflow as tf
from examples import VOCABULARY
from helpers import write_lines

from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.execution import Execution
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.tagging.head import LEXICON_ENCODERS, TaggerConfig
from wwm_tf.tasks.tagging.lexicon import building
from wwm_tf.tasks.tagging.model import Tagger
from wwm_tf.tasks.tagging.processor import TaggingProcessor
from wwm_tf.tasks.tagging.tagged_tokens import TaggedSentence

# Nested words, a word that is a whole sentence, one in both lists, a lone character, and a sentence without any.
LISTS = (
    ["青山", "青山镇", "山镇", "小河流过青山镇", "镇", "小河", "河流"],
    ["青山", "流过", "啊啊", "啊啊啊", "啊啊啊啊"],
)
TEXTS = ["小河流过青山镇", "我住青山镇的小河啊啊啊", "谁", "啊" * 9, "我去哪里"]
CASES = [(name, "longest") for name in LEXICON_ENCODERS] + [
    ("wc_lstm", way) for way in ("shortest", "mean", "attention")
]


def describe(folder, encoder, strategy="longest"):
    first = [f"{word} {place}.5 -1.25 0.5" for place, word in enumerate(LISTS[0])]
    files = [DataFile(write_lines(folder / name, lines)) for name, lines in (("vectors", first), ("words", LISTS[1]))]
    lexicon = building.build(files, TEXTS, encoder, has_bigrams=True)
    head = TaggerConfig(("O", "B-A", "I-A"), "crf", lexicon=building.config_of(lexicon, encoder, strategy, 6))
    config = BertConfig(len(VOCABULARY), 4, num_hidden_layers=0, num_attention_heads=1)
    return Description("tiny", config, VOCABULARY, Settings(True, max_seq_length=16, head=head), lexicon)


def new_model(description, static_shapes=False):
    model, random = Tagger(description, Execution(static_shapes)), np.random.default_rng(0)
    weights.randomize(model, 0, 0.5)
    for variable in model.trainable_variables:
        variable.assign_add(random.normal(0, 0.1, variable.shape))  # So that no bias is zero.
    return model


def batch_of(description, texts, width=16):
    """The batch ends with the empty row that fills up batches."""
    rows, _ = TaggingProcessor(description, None).encode(list(map(TaggedSentence, texts)))
    return tf.nest.map_structure(tf.constant, rows.batch(np.arange(len(rows) + 1), width))


def by_the_equations(model, description, text):
    lexicon, config = description.head_data, description.settings.head.lexicon
    tensors = {name: variable.numpy().astype(np.float64) for name, variable in weights.by_name(model).items()}
    w, words = lexicon_equations.under(tensors, "lexicon"), []
    for first in range(len(text)):
        for last in range(first, len(text)):
            if (word := text[first : last + 1]) in lexicon.words:
                row, lists = lexicon.words.index(word), [at for at, listed in enumerate(LISTS) if word in listed]
                count = sum(other.startswith(word, at) for other in TEXTS for at in range(len(other)))
                vector = None
                if "words/own" in w:
                    given = np.array([LISTS[0].index(word) + 0.5, -1.25, 0.5]) if word in LISTS[0] else None
                    vector = w["words/lengths"][min(last - first, 4)] + w["words/gazetteers"][lists].sum(axis=0)
                    vector += w["words/own"][row] if count > 1 else 0
                    vector += 0 if given is None else given / np.linalg.norm(given) @ w["words/projection"]
                words.append(lexicon_equations.Word(first, last, vector, lists, count))
    pairs = [text[at : at + 2] for at in range(len(text))]
    bigrams = w["bigrams"][[lexicon.bigrams.index(pair) + 1 if pair in lexicon.bigrams else 0 for pair in pairs]]
    x = [tensors["characters/embeddings"][[VOCABULARY.ids[character] for character in text]], bigrams]
    if config.encoder == "multi_digraph":
        x.append(np.vstack([0 * bigrams[0], bigrams[:-1]]))
    states = getattr(lexicon_equations, config.encoder)(w, np.hstack(x), words, config)
    return states @ tensors["output_weights"].T + tensors["output_bias"]


@pytest.mark.parametrize(("encoder", "strategy"), CASES)
def test_a_batch_gives_what_the_equations_give_each_sentence(tmp_path, encoder, strategy):
    model = new_model(description := describe(tmp_path, encoder, strategy))
    together = model(batch_of(description, TEXTS)).numpy()
    assert np.isfinite(together).all()
    for text, emissions in zip(TEXTS, together, strict=False):
        np.testing.assert_allclose(emissions[: len(text)], by_the_equations(model, description, text), atol=2e-5)
    many = model(batch_of(description, TEXTS * 8)).numpy()  # oneDNN has other kernels for other sizes.
    np.testing.assert_allclose(many[-6:], together, atol=2e-5)
    for row in (0, 4):
        alone = model(batch_of(description, [TEXTS[row]], width=9))[0]
        np.testing.assert_allclose(alone, together[row, : len(TEXTS[row])], atol=2e-5)

    with_word = batch_of(description, ["我住青山"])
    without = with_word | {"match_sizes": 0 * with_word["match_sizes"]}
    assert np.abs(model(with_word)[0] - model(without)[0]).max() > 1e-3


@pytest.mark.parametrize("encoder", LEXICON_ENCODERS)
@pytest.mark.slow
def test_xla_gives_the_same_loss_and_gradients(tmp_path, encoder):
    description, results = describe(tmp_path, encoder), []
    for static_shapes in (False, True):
        model = new_model(description, static_shapes)

        def step(batch, model=model):
            with tf.GradientTape() as tape:
                loss = model.sums(batch, None)["task_loss"]
            gradients = tape.gradient(loss, model.trainable_variables, unconnected_gradients="zero")
            return [loss, *map(tf.convert_to_tensor, gradients)]

        compute = tf.function(step, jit_compile=True, autograph=False) if static_shapes else step
        results.append(np.concatenate([np.ravel(value) for value in compute(batch_of(description, TEXTS))]))
    np.testing.assert_allclose(*results, atol=1e-4, rtol=1e-4)
