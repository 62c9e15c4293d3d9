"""Questions, windows, answers, the official metrics, and run_squad.py."""

import json
from pathlib import Path

import numpy as np
import pytest
from examples import VOCABULARY, questions, write_model
from helpers import read_results, write_json, write_lines
from hypothesis import given
from hypothesis import strategies as st
from official.nlp.tools import squad_evaluate_v1_1, squad_evaluate_v2_0

from wwm_tf.errors import UserError
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.question_answering import metrics
from wwm_tf.tasks.question_answering.answers import AnswerFinder
from wwm_tf.tasks.question_answering.head import AnswerHeadConfig
from wwm_tf.tasks.question_answering.options import MAX_ANSWER_LENGTHS
from wwm_tf.tasks.question_answering.questions import Question, ReferenceAnswer, read_questions
from wwm_tf.tasks.question_answering.windows import locate, windows_of
from wwm_tf.text.tokenizer import Tokenizer
from wwm_tf.text.vocabulary import Vocabulary

RUN = "run_squad"
TOKENIZER = Tokenizer(VOCABULARY)


def read_with_perfect_scores(asked, tokenizer=TOKENIZER, length=48, **head):
    finder = AnswerFinder(False, False, MAX_ANSWER_LENGTHS["cmrc2018"])
    for question, windows in zip(asked, windows_of(asked, tokenizer, length, AnswerHeadConfig(**head)), strict=True):
        scores = np.full([len(windows), length, 2], -30, np.float32)
        for window, values in zip(windows, scores, strict=True):
            values[window.target(locate(question)), [0, 1]] = 0
        yield finder.read(question.passage, windows, scores).answer.text


@pytest.mark.parametrize("answer", ["“青鸟”", "Blue Lab", "展品叫“青鸟”，由Blue Lab制作。"])
def test_answers_are_cut_from_the_passage_as_written(answer):
    question = Question("1", "谁？", "展品叫“青鸟”，由Blue Lab制作。", (ReferenceAnswer(answer),))
    assert list(read_with_perfect_scores([question])) == [answer]


@pytest.mark.parametrize("name", ["cmrc2018/cmrc2018_dev.json", "drcd/DRCD_dev.json"])
@pytest.mark.slow
def test_perfect_scores_give_back_nearly_every_real_answer(reference, released, name):
    read = read_questions(DataFile(str(reference / "data" / name)), True)
    asked = [Question(q.id, q.text, q.passage, (answer,)) for q in read for answer in dict.fromkeys(q.answers)]
    asked = list(filter(locate, asked))
    found = read_with_perfect_scores(asked, Tokenizer(Vocabulary.read(str(released / "vocab.txt"))), 512)
    assert np.mean([text == locate(question).text for text, question in zip(found, asked, strict=True)]) >= 0.995


def test_a_wrong_offset_moves_to_the_nearest_match():
    def located(passage, *answers):
        return locate(Question("1", "哪里？", passage, answers))

    assert located("小河流过青山镇。", ReferenceAnswer("青山镇", 3)) == ReferenceAnswer("青山镇", 4)
    assert located("杭州，苏州，杭州", ReferenceAnswer("杭州", 5)) == ReferenceAnswer("杭州", 6)
    assert located("杭州", ReferenceAnswer("苏州", 0), ReferenceAnswer(" 杭州", 0)) == ReferenceAnswer("杭州", 0)
    assert located("杭州", ReferenceAnswer("苏州", 0)) is None


@given(st.integers(0, 40), st.integers(0, 20), st.integers(5, 24), st.integers(1, 50))
def test_every_character_of_a_passage_is_in_a_window(size, asked, length, stride):
    question = Question("1", "谁" * asked, "啊" * size)
    (windows,) = windows_of([question], TOKENIZER, length, AnswerHeadConfig(doc_stride=stride))
    assert {int(start) for window in windows for start in window.spans[:, 0]} == set(range(size))
    assert all(len(window.question) + len(window.passage) + 3 <= length for window in windows)


@pytest.mark.parametrize("seed", range(5))
def test_the_n_best_are_the_best_of_all_spans(seed):
    question = Question("1", "谁", "的了在是有和这那很也都就")
    (windows,) = windows_of([question], TOKENIZER, 16, AnswerHeadConfig())
    scores = np.random.default_rng(seed).normal(size=[16, 2])
    spans = {
        question.passage[a : b + 1]: scores[3 + a, 0] + scores[3 + b, 1]
        for a in range(12)
        for b in range(a, min(a + 4, 12))
    }
    ranking = AnswerFinder(False, False, 4, n_best_size=7).read(question.passage, windows, [scores])
    assert [candidate.text for candidate in ranking.best] == sorted(spans, key=spans.get, reverse=True)[:7]
    assert sum(ranking.probabilities) == pytest.approx(1)


@pytest.mark.parametrize(("metric", "score"), [("cmrc", metrics.cmrc_score), ("cjrc", metrics.cjrc_score)])
def test_the_metrics_are_the_official_ones(cli, reference, metric, score):
    golden = json.loads((reference / f"golden/scorers/{metric}_cases.json").read_text("utf-8"))
    articles = []
    for case in golden["cases"]:
        references = list(map(str, case["references"]))
        assert score(case["prediction"], references) == pytest.approx((case["em"], case["f1"]), abs=1e-9), case
        qas = [{"id": case["id"], "question": "问", "answers": [{"text": text} for text in case["references"]]}]
        layout = {"caseid": 1, "domain": case["domain"]} if metric == "cjrc" else {}
        articles.append(layout | {"paragraphs": [{"context": "一段中文", "qas": qas}]})
    answers = [{"id": case["id"], "answer": case["prediction"]} for case in golden["cases"]]
    output = cli("score", write_json("dev.json", {"data": articles}), write_json("answers.json", answers))
    report = json.loads(output.splitlines()[0])
    assert report == golden["summary"] | ({"FILE": "answers.json"} if metric == "cmrc" else {})


_ENGLISH = st.lists(st.sampled_from(["the", "Cat", "cat.", "sat", "a", "mat's", "1,200"]), max_size=4).map(" ".join)


@given(
    st.lists(
        st.tuples(_ENGLISH, st.lists(_ENGLISH.map(lambda text: f"{text} mat"), max_size=3)), min_size=1, max_size=5
    )
)
def test_the_squad_metrics_are_the_official_ones(cases):
    asked = [Question(str(n), "?", "text", tuple(map(ReferenceAnswer, texts))) for n, (_, texts) in enumerate(cases)]
    predictions = {str(number): prediction for number, (prediction, _) in enumerate(cases)}
    qas = [{"id": item.id, "answers": [{"text": answer.text} for answer in item.answers]} for item in asked]
    official = squad_evaluate_v1_1 if all(item.answers for item in asked) else squad_evaluate_v2_0
    theirs = official.evaluate([{"paragraphs": [{"qas": qas}]}], predictions)
    ours = json.loads(metrics.score("squad", asked, predictions).report)
    scale = 100 if official is squad_evaluate_v1_1 else 1  # Model Garden's copy of it gives fractions.
    assert ours == pytest.approx({name: scale * theirs.get(name, theirs.get(f"final_{name}")) for name in ours})


def test_each_real_file_is_read_whole_and_picks_its_metric(reference):
    def read(name):
        return read_questions(DataFile(str(reference / "data" / name)), True)

    trial, original = read("cmrc2018/cmrc2018_trial.json"), read("cmrc2018/cmrc2018_trial.original_layout.json")
    assert len(trial) == 1002
    assert [(q.id, q.text.strip(), q.passage) for q in trial] == [(q.id, q.text.strip(), q.passage) for q in original]
    picked = [
        (len(asked), metrics.choose(asked, None)[0])
        for asked in map(read, ("drcd/DRCD_dev.json", "cjrc/dev_fifth.json"))
    ]
    assert picked == [(3524, "cmrc2018"), (1200, "cjrc")]
    assert metrics.choose([Question("1", "Who?", "The cat sat.")], None)[0] == "squad"


def test_every_way_of_saving_gives_the_same_questions(tmp_path):
    expected = [Question("7", "哪里？", "在杭州", (ReferenceAnswer("杭州", 1),))]
    asked = {"id": 7, "question": "哪里？", "answers": [{"text": "杭州", "answer_start": 1}]}
    nested = json.dumps(
        {"data": [{"paragraphs": [{"context": "在杭州", "qas": [asked]}]}]}, ensure_ascii=False, indent=1
    )
    flat = json.dumps(asked | {"context": "在杭州", "answers": {"text": ["杭州"], "answer_start": [1]}})
    single = json.dumps({"id": 7, "question": "哪里？", "context": "在杭州", "answer": "杭州", "answer_start": 1})
    for lines, encoding in (
        ([single], "utf-8"),
        (nested.split("\n"), "utf-8-sig"),
        ([nested], "gb18030"),
        (["", flat], "utf-16"),
    ):
        path = write_lines(tmp_path / "data.json", lines, encoding, "\r\n")
        assert read_questions(DataFile(path, encoding.removesuffix("-sig")), True) == expected


@pytest.mark.parametrize(
    ("qas", "message"),
    [
        ([{"id": "a", "question": "谁", "answers": []}], "article 1, question a: has no answers"),
        ([{"id": "a", "answers": ["杭州"]}], "question a: has no 'question' text"),
        ([{"id": "a", "question": "谁", "answers": ["杭"]}] * 2, "the same id"),
        ([{"id": "a", "question": "谁", "answers": [{"text": None}]}], "not in SQuAD's format"),
        ([{"question": "谁", "answers": [{"text": "杭", "answer_start": 1e999}]}], "not in SQuAD's format"),
        ([], "holds no questions"),
    ],
)
def test_a_bad_question_is_named(tmp_path, qas, message):
    path = write_json(tmp_path / "data.json", {"data": [{"paragraphs": [{"context": "杭州", "qas": qas}]}]})
    with pytest.raises(UserError, match=message):
        read_questions(DataFile(path), True)


@pytest.mark.slow
def test_a_model_learns_spans_yes_no_and_abstaining(cli):
    dev = write_json("dev.json", questions(6, seed=1, with_others=True))
    flags = {"train_file": write_json("train.json", questions(80, with_others=True)), "eval_file": dev}
    flags |= write_model("new", num_hidden_layers=2) | {"learning_rate": 0.003, "train_batch_size": 16}
    output = cli(RUN, output_dir="out", num_train_epochs=12, **flags)
    assert "metric of cjrc, because the file has CJRC's format" in output
    assert read_results("out")["f1"] == 100
    cli(RUN, init_checkpoint="out", predict_file=dev, output_dir="answers")
    answers, n_best, odds, submitted = (
        json.loads(Path("answers", f"{name}.json").read_text("utf-8"))
        for name in ("predictions", "nbest_predictions", "null_odds", "result")
    )
    assert [answers[f"0_{index}"] for index in (1, 2, 3)] == ["YES", "NO", ""]
    assert submitted[1] == {"id": "0_1", "answer": "YES"}
    assert list(n_best["0_0"][0]) == ["text", "probability", "start_logit", "end_logit"]
    assert all(n_best[name][0]["text"] == text and (odds[name] > 0) == (text == "") for name, text in answers.items())
    assert cli("score", dev, "answers/result.json").startswith(Path("out/eval_report.txt").read_text())

    # A threshold that is tuned on the dev file stays with the model, and changes what it answers later.
    assert "Saved null_score_diff_threshold" in cli(RUN, output_dir="out", eval_file=dev, null_score_diff_threshold=99)
    assert read_results("out")["exact_match"] <= 75
    cli(RUN, init_checkpoint="out", predict_file=dev, output_dir="answers")
    assert all(json.loads(Path("answers/predictions.json").read_text("utf-8")).values())


def test_rightly_giving_no_answer_scores_in_full(cli):
    qas = [{"id": "a", "question": "谁", "is_impossible": True, "answers": [{"text": "", "answer_start": -1}]}]
    path = write_json("dev.json", {"data": [{"paragraphs": [{"context": "杭州", "qas": qas}]}]})
    assert '"F1": "100.000"' in cli("score", path, write_json("answers.json", {"a": ""}))


@pytest.mark.slow
def test_flawed_answers_are_counted_and_still_scored(cli):
    answers = [
        {"text": "青山镇", "answer_start": 3},
        {"text": "苏州", "answer_start": 0},
        {"text": 12, "answer_start": 8},
    ]
    qas = [{"id": number, "question": "哪" * 13, "answers": [answer]} for number, answer in enumerate(answers)]
    empty = {"context": "", "qas": [{"id": "e", "question": "", "answers": ["杭州"]}]}
    path = write_json("data.json", {"data": [{"paragraphs": [{"context": "小河流过青山镇。12", "qas": qas}, empty]}]})
    files = dict.fromkeys(("train_file", "eval_file", "predict_file"), path)
    output = cli(RUN, output_dir="out", max_seq_length=16, num_train_epochs=1, **files, **write_model("new"))
    assert "1 answers are not at their answer_start" in output and "2 questions are not trained on" in output
    assert json.loads(Path("out/eval_report.txt").read_text())["TOTAL"] == 4
    assert not Path("out/null_odds.json").exists()
    write_json("few.json", {"0": "青山镇"})
    assert '"EM": "25.000", "TOTAL": 4, "SKIP": 3' in cli("score", path, "few.json")
    assert "answers none" in cli.fails("score", path, write_json("other.json", {"x": "青山镇"}))
