"""Runs the manual's commands and Python as written, on a tiny stand-in for the hub's model, for a step or two."""

import os
import re
import shlex
import shutil
from pathlib import Path

import examples
import numpy as np
import pytest
from helpers import ROOT, demo_corpus, write_json, write_lines

from wwm_tf.checkpoints import google_format
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.cli import main
from wwm_tf.io import hub
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.text.vocabulary import Vocabulary

# The first two need a TPU, or repeat the README. The others have no code, which a test checks.
PAGES_WITHOUT_CODE = {"architecture.md", "install.md"}
PAGES = sorted({path.name for path in ROOT.glob("docs/*.md")} - {"devices.md", "measurements.md"} - PAGES_WITHOUT_CODE)
SIZE = 2000
BRIEFLY = {
    "run_pretraining": ["--num_train_steps=1", "--train_batch_size=2", "--max_eval_steps=1"],
    **{runner: ["--num_train_epochs=0.01"] for runner in ("run_classifier", "run_squad", "run_ner")},
}
SWAPS = {"--num_runs=10": "--num_runs=2", "NotoSansCJK-Regular.ttc,ukai.ttc,uming.ttc": "a.npy,a.npy,a.npy"}


def write_users_files():
    entries = dict.fromkeys([*examples.VOCABULARY.entries, "[unused1]", *sorted(set("".join(demo_corpus().split())))])
    config = BertConfig(
        **examples.CONFIG | {"vocab_size": SIZE, "max_position_embeddings": 512, "num_hidden_layers": 2}
    )
    weights.randomize(model := BertPretrainer(config), 0, 0.1)
    for folder in ("base", "corpus", "chnsenticorp"):
        os.mkdir(folder)
    Description("", config, Vocabulary(tuple(entries)), Settings()).write("base")
    google_format.write("base/bert_model.ckpt", {name: value + 0.01 for name, value in weights.by_name(model).items()})
    write_lines("corpus/text.txt", [demo_corpus(), *(text for text, _ in examples.sentences(60))])
    np.save("a.npy", np.random.default_rng(0).integers(256, size=[SIZE, 24, 24], dtype=np.uint8))
    labelled = [(text, str(int(label == examples.GOOD))) for text, label in examples.reviews(8)]
    for split in ("train", "dev", "test"):
        write_lines(f"{split}.csv", ["\ufeffText,Label", *map(",".join, labelled)], newline="\r\n")
        shutil.copy(examples.write_reviews(f"{split}.tsv", labelled), "chnsenticorp")
        shutil.copy(write_lines(f"{split}.bmes", examples.column_lines(examples.sentences(8))), f"{split}.char.bmes")
        shutil.copy(write_json(f"cmrc2018_{split}.json", examples.questions(4)), "questions.json")
    for name in ("new.txt", "lines.txt", "sentences.txt", "places.txt", "people.txt"):
        write_lines(name, ["杭州", "小林"])


def follow(page):
    """Runs the page's code, and returns how many commands and blocks of Python it had."""
    text, names, count = page.read_text("utf-8"), {}, 0
    for old, new in SWAPS.items():
        text = text.replace(old, new)
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(block, names)
            count += 1
            continue
        for words in (shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines()):
            if words[:1] == ["echo"]:
                words = [*words[3:], "--input_file=" + write_lines("piped", words[1:2])]
            if words[:1] in (["python"], ["wwm-tf"]):
                assert words[0] == "wwm-tf" or (ROOT / words[1]).exists()
                command = words[1].removesuffix(".py")
                assert main.run([command, *words[2:], *BRIEFLY.get(command, ())]) == 0, words
                count += 1
    return count


@pytest.fixture(scope="module")
def after_the_readme(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readme")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(hub, "download", lambda *_, **__: str(folder / "base"))
        write_users_files()
        assert follow(ROOT / "README.md") >= 6
        yield folder


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_commands_work(after_the_readme, page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(after_the_readme, tmp_path / "work"))
    assert follow(ROOT / "docs" / page) > 0


@pytest.mark.parametrize("page", sorted(PAGES_WITHOUT_CODE))
def test_a_page_that_is_not_run_has_no_code(page):
    assert not re.search("^```(sh|python)", (ROOT / "docs" / page).read_text("utf-8"), re.M)


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
            titles = re.findall(r"^#+ (.*)", Path(page.parent / name if name else page).read_text("utf-8"), re.M)
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert not anchor or anchor in anchors, (page.name, name, anchor)
