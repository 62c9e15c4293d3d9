"""Runs the code of the docs as written, for a step or two, on a tiny stand-in for the hub's model."""

import asyncio
import json
import os
import re
import shlex
import shutil
import urllib.request

import examples
import numpy as np
import pytest
import uvicorn
from helpers import ROOT, demo_corpus, write_json, write_lines

import wwm_tf
from wwm_tf.checkpoints import google_format
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.settings import Settings
from wwm_tf.cli import main
from wwm_tf.io import hub
from wwm_tf.modeling import weights
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.pretrainer import BertPretrainer
from wwm_tf.text.vocabulary import Vocabulary

READMES = [ROOT / "README.md", ROOT / "README.zh.md"]
ALL_PAGES = sorted(ROOT.glob("docs/*.md"))
# The first needs a TPU, the second repeats the README on real data, and another test runs the examples of the third.
PAGES_NOT_RUN = {"devices.md", "measurements.md", "architecture.md"}
PAGES_WITHOUT_CODE = {"install.md", "safeguards.md"}
PAGES = sorted({page.name for page in ALL_PAGES} - PAGES_NOT_RUN - PAGES_WITHOUT_CODE - {"tutorial.md"})
VOCAB_SIZE = 2000
WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SHORT_PRETRAINING = {"num_train_steps": 1, "train_batch_size": 2}
SHORT_FINE_TUNING = {"num_train_epochs": 0.01}
SWAPS = {"--num_runs=10": "--num_runs=2", "num_runs=5": "num_runs=1", "2e-5,5e-5": "2e-5", "2e-5, 5e-5": "2e-5"}
SWAPS |= {"--num_layers=3": "--num_layers=1", "--port=8000 &": "--port=0"}
SWAPS |= {"NotoSansCJK-Regular.ttc,ukai.ttc,uming.ttc": "a.npy,a.npy,a.npy"}


def write_users_files():
    entries = dict.fromkeys([*examples.VOCABULARY.entries, "[unused1]", *sorted(set("".join(demo_corpus().split())))])
    sizes = {"vocab_size": VOCAB_SIZE, "max_position_embeddings": 512, "num_hidden_layers": 2}
    config = BertConfig(**examples.CONFIG | sizes)
    weights.randomize(model := BertPretrainer(config), 0, 0.1)
    for folder in ("base", "corpus", "chnsenticorp"):
        os.mkdir(folder)
    Description("", config, Vocabulary(tuple(entries)), Settings()).write("base")
    google_format.write("base/bert_model.ckpt", {name: value + 0.01 for name, value in weights.by_name(model).items()})
    write_lines("corpus/text.txt", [demo_corpus(), *(text for text, _ in examples.sentences(60))])
    np.save("a.npy", np.random.default_rng(0).integers(256, size=[VOCAB_SIZE, 24, 24], dtype=np.uint8))
    reviews = examples.reviews(8)
    numbered = [(text, str(int(label == examples.GOOD))) for text, label in reviews]
    for split in ("train", "dev", "test"):
        write_lines(f"{split}.csv", ["\ufeffText,Label", *map(",".join, reviews)], newline="\r\n")
        shutil.copy(examples.write_reviews(f"{split}.tsv", numbered), "chnsenticorp")
        shutil.copy(write_lines(f"{split}.bmes", examples.column_lines(examples.sentences(8))), f"{split}.char.bmes")
        shutil.copy(write_json(f"cmrc2018_{split}.json", examples.questions(4)), "questions.json")
        write_lines(f"pairs_{split}.tsv", [f"{text}\t{text[::-1]}\t{n % 3}" for n, (text, _) in enumerate(reviews)])
        asked = {"question": "好吃吗？", "choices": ["好吃", "难吃"]}
        rows = [asked | {"context": text, "answer": n % 2} for n, (text, _) in enumerate(reviews)]
        write_lines(f"choices_{split}.jsonl", map(json.dumps, rows))
    for name in ("new.txt", "lines.txt", "sentences.txt", "places.txt", "people.txt"):
        write_lines(name, ["杭州", "小林"])


def code_blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def shortening_flags(command, arguments):
    """Returns the flags that make a command quick. A command refuses those that would have no effect on it."""
    given, values = {argument.partition("=")[0] for argument in arguments}, {}
    if command == "demo":
        values = {"num_train_steps": 1}
    elif command == "run_pretraining":
        if "--do_train" in given:
            values |= SHORT_PRETRAINING
        if given & {"--do_eval", "--eval_file"}:
            values["max_eval_steps"] = 1
    elif given & {"--do_train", "--train_file"}:
        values = SHORT_FINE_TUNING
    return [f"--{name}={value}" for name, value in values.items()]


def shortened(function, values):
    return lambda *arguments, **keywords: function(*arguments, **keywords | values)


def curl_while_serving(serve, curl):
    """Sends the request of a curl command to the server that the other command starts."""
    _, url, _, body = curl
    answers = []

    async def ask_once(server):
        port = server.servers[0].sockets[0].getsockname()[1]
        request = urllib.request.Request(url.replace(":8000/", f":{port}/"), body.encode())
        answers.append(await asyncio.to_thread(lambda: json.load(WITHOUT_PROXY.open(request, timeout=60))))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uvicorn.Server, "main_loop", ask_once)
        assert main.run(serve[1:]) == 0
    assert len([result["label"] for result in answers[0]["results"]]) == len(json.loads(body)["inputs"])


def follow(page):
    """Runs the page's code, and returns how many commands and blocks of Python it had."""
    names, count = {}, 0
    for language, block in code_blocks(page):
        for old, new in SWAPS.items():
            block = block.replace(old, new)
        if language == "python":
            exec(block, names)
            count += 1
            continue
        lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines())
        for words in lines:
            if words[:1] == ["echo"]:
                words = [*words[3:], "--input_file=" + write_lines("piped", words[1:2])]
            if words[:2] == ["wwm-tf", "serve"]:
                curl_while_serving(words, next(lines))
                count += 1
            elif words[:1] in (["python"], ["wwm-tf"]):
                assert words[0] == "wwm-tf" or (ROOT / words[1]).exists()
                command, arguments = words[1].removesuffix(".py"), words[2:]
                assert main.run([command, *arguments, *shortening_flags(command, arguments)]) == 0, words
                count += 1
    return count


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """Returns a folder with the files that the docs ask a user to bring. It also shortens the Python functions."""
    folder = tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(hub, "download", lambda *_, **__: str(folder / "base"))
        patch.setitem(vars(wwm_tf), "pretrain", shortened(wwm_tf.pretrain, SHORT_PRETRAINING))
        patch.setitem(vars(wwm_tf), "finetune", shortened(wwm_tf.finetune, SHORT_FINE_TUNING))
        patch.setitem(vars(wwm_tf), "compare", shortened(wwm_tf.compare, SHORT_FINE_TUNING))
        write_users_files()
        yield folder


@pytest.fixture(scope="module")
def readme_folder(users_files, tmp_path_factory):
    return shutil.copytree(users_files, tmp_path_factory.mktemp("readme") / "work")


@pytest.fixture
def after_the_readme(readme_folder, tmp_path, monkeypatch, in_process_probe):
    """Works in a copy of what the README's code leaves, because the other pages use its records and models.

    That code runs only once. It runs here, and not in a fixture of the module, so that it has the quicker probe.
    """
    if not (finished := readme_folder / "finished").exists():
        monkeypatch.chdir(readme_folder)
        assert follow(READMES[0]) >= 8
        finished.touch()
    monkeypatch.chdir(shutil.copytree(readme_folder, tmp_path / "work"))


def test_the_chinese_readme_has_the_same_code_and_links():
    english, chinese = ([re.sub(r" +#.*", "", block) for _, block in code_blocks(page)] for page in READMES)
    assert chinese == english
    assert links_in(READMES[1])[1:] == links_in(READMES[0])[1:]  # The first one leads to the other README.


@pytest.mark.slow
def test_the_tutorial_needs_only_the_users_files(users_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "work"))
    tutorial = ROOT / "docs/tutorial.md"
    assert follow(tutorial) >= 10
    outputs = ["domain/eval_results.txt", "domain/loss.png", "exported/saved_model", "new.jsonl"]
    outputs += [f"test_scores/{name}" for name in re.findall(r"`(predict\w+\.\w+)`", tutorial.read_text("utf-8"))]
    assert len(outputs) == 7 and all(map(os.path.exists, outputs))


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.slow
def test_a_pages_code_works(after_the_readme, page):
    assert follow(ROOT / "docs" / page) > 0


@pytest.mark.parametrize("page", sorted(PAGES_WITHOUT_CODE))
def test_a_page_that_is_not_run_has_no_code(page):
    assert not code_blocks(ROOT / "docs" / page)


def links_in(page):
    """Returns the file and the anchor of each link or picture that stays within the repository."""
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)
    return re.findall(r'(?:\]\(|src=")([\w./-]*)#?([\w-]*)[)"]', prose)


@pytest.mark.parametrize("page", [*READMES, ROOT / "CHANGELOG.md", *ALL_PAGES], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in links_in(page):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], name


def test_the_readme_links_to_every_page():
    assert {f"docs/{page.name}" for page in ALL_PAGES} <= {name for name, _ in links_in(READMES[0])}


def test_the_python_reference_has_every_public_name():
    reference = (ROOT / "docs/python.md").read_text("utf-8")
    members = [name for name in vars(wwm_tf.Model) if not name.startswith("_")]
    assert not [name for name in (*wwm_tf.__all__, *members) if not re.search(rf"`(\w+\.)?{name}\b", reference)]
