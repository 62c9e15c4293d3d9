"""Small model-written data sets that a tiny model learns in a few dozen steps."""

import itertools
import json
import random
from pathlib import Path

from helpers import write_json, write_lines

from wwm_tf.text.tags import Entity, Scheme
from wwm_tf.text.vocabulary import Vocabulary

FILLER = "的了在是有和这那很也都就"
PLACES, PEOPLE = ("杭州", "苏州", "青山镇"), ("小林", "阿明")
GOOD, BAD = "好评", "差评"
_TEXT = FILLER + "".join(PLACES + PEOPLE) + "好吃难一般我住去啊谁哪里吗对错展品叫青鸟由制作小河流过，。？"
_LATIN = [prefix + letter for prefix in ("", "##") for letter in "abcdefghijklmnopqrstuvwxyz0123456789"]
VOCABULARY = Vocabulary(("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(_TEXT)), *_LATIN, *"한"))
CONFIG = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "max_position_embeddings": 48,
    "type_vocab_size": 2,
    "initializer_range": 0.1,
}


def write_model(folder, **changes):
    """The flags of a model with random weights."""
    Path(folder).mkdir(exist_ok=True)
    VOCABULARY.write(f"{folder}/vocab.txt")
    Path(folder, "config.json").write_text(json.dumps(CONFIG | changes))
    return {"bert_config_file": f"{folder}/config.json", "vocab_file": f"{folder}/vocab.txt"}


def _filler(generator, most=6):
    return "".join(generator.choices(FILLER, k=generator.randint(1, most)))


def reviews(count, seed=0):
    """(text, label)"""
    generator = random.Random(seed)
    kinds = itertools.islice(itertools.cycle([("好吃", GOOD), ("难吃", BAD)]), count)
    return [(_filler(generator) + word + _filler(generator), label) for word, label in kinds]


def write_reviews(path, rows):
    return write_lines(path, ["text\tlabel", *map("\t".join, rows)])


def sentences(count, seed=0):
    """(text, entities)"""
    generator, made = random.Random(seed), []
    for _ in range(count):
        text, entities = "", []
        for _ in range(2):
            text += _filler(generator, 3)
            kind, names = generator.choice([("LOC", PLACES), ("PER", PEOPLE)])
            entities.append(Entity(len(text), len(text := text + generator.choice(names)), kind))
        made.append((text + generator.choice(["", "。"]), entities))
    return made


def column_lines(tagged, scheme=None, separator=" "):
    scheme = scheme or Scheme("M", True, True)
    blocks = (
        [*map(separator.join, zip(text, scheme.tags(found, len(text)), strict=True)), ""] for text, found in tagged
    )
    return [line for block in blocks for line in block]


def questions(count, seed=0, with_others=False):
    """SQuAD's layout. With others, it is CJRC's, and has questions to be answered yes, no or not at all."""
    generator, articles = random.Random(seed), []
    for number in range(count):
        before, place = _filler(generator), generator.choice(PLACES)
        asked = [("哪里？", place, len(before))]
        asked += [("对吗？", "YES", -1), ("错吗？", "NO", -1), ("谁？", "", -1)] * with_others
        qas = [
            {"id": f"{number}_{index}", "question": question, "answers": [{"text": text, "answer_start": start}]}
            for index, (question, text, start) in enumerate(asked)
        ]
        article = {"paragraphs": [{"context": before + place + _filler(generator), "qas": qas}]}
        articles.append(
            article | ({"caseid": number, "domain": ["civil", "criminal"][number % 2]} if with_others else {})
        )
    return {"data": articles}


def write_task_files(folder):
    """For each runner, the flags of a short run."""
    common = {"learning_rate": 0.01, "train_batch_size": 8, "num_train_epochs": 2}
    files = {
        "run_classifier": lambda name, *size: write_reviews(f"{folder}/{name}.tsv", reviews(*size)),
        "run_squad": lambda name, *size: write_json(f"{folder}/{name}.json", questions(*size)),
        "run_ner": lambda name, *size: write_lines(f"{folder}/{name}.bmes", column_lines(sentences(*size))),
    }
    return {
        runner: common | {"train_file": write("train", 20, 0), "eval_file": write("dev", 10, 1)}
        for runner, write in files.items()
    }
