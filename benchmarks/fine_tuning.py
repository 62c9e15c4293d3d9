"""Fine-tuning and prediction with BERT-base on each task, through the commands, beside two peers."""

import dataclasses
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks import measure
from wwm_tf import startup
from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.readers.columns import ColumnOptions, Expected
from wwm_tf.readers.data_file import DataFile
from wwm_tf.readers.labelled_texts import read_texts
from wwm_tf.tasks.question_answering.questions import read_questions
from wwm_tf.tasks.tagging.sentences import read_sentences


@dataclasses.dataclass(frozen=True)
class Case:
    runner: str
    task_name: str
    file: str
    length: int
    batch_size: int
    steps: int
    peer_batches: int
    predicted: int  # Examples.
    read: Callable[[DataFile], list[Any]]
    as_json: Callable[[Any], dict[str, str]] = lambda example: {"text": example.text}


CASES = (
    Case("run_classifier", "chnsenticorp", "chnsenticorp/dev.tsv", 256, 32, 12, 3, 400,
         lambda file: read_texts(file, ColumnOptions(), Expected(True))),
    Case("run_ner", "peopledaily", "peopledaily/dev.txt", 256, 16, 30, 6, 1000,
         lambda file: read_sentences(file, True)),
    Case("run_squad", "drcd", "drcd/DRCD_dev.json", 512, 4, 14, 3, 60,
         lambda file: read_questions(file, True),
         lambda question: {"question": question.text, "context": question.passage}),
)  # fmt: skip


def run(corpus: Path, folder: Path) -> None:
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # For Model Garden too.
    peers = ("Model Garden, padded", "`transformers`, padded", "`transformers`, grouped")
    measure.table("Data", "Real", "Work", "wwm_tf", "Start-up", *peers)
    for case in CASES:
        file, model = measure.reference_data() / case.file, folder / "model"
        examples = case.read(DataFile(str(file)))
        rows = _rows(case, examples)
        sample = examples[:: len(examples) // case.predicted][: case.predicted]
        flags = {"task_name": case.task_name, "output_dir": model}
        trained = measure.wwm_tf(
            case.runner,
            train_file=file,
            init_checkpoint=measure.MODEL,
            train_batch_size=case.batch_size,
            num_train_epochs=case.steps * case.batch_size / len(rows),
            **flags,
        )
        ours = {"train": measure.training_rate(model, trained), "predict": _predicting(case, sample, folder, flags)}
        shutil.rmtree(model)

        (folder / "rows.json").write_text(json.dumps(rows))
        arguments = (case.runner, folder / "rows.json", case.length, case.batch_size, case.peer_batches)
        garden, hugging_face = (
            json.loads(measure.python("-m", "benchmarks.peer_fine_tuning", peer, *arguments).output)
            for peer in ("model_garden", "transformers")
        )
        real = sum(map(len, rows)) / len(rows) / case.length
        for work, (rate, startup_seconds) in ours.items():
            theirs = (garden[f"padded {work}"], hugging_face[f"padded {work}"], hugging_face[f"grouped {work}"])
            cells = (f"{other:.0f} ({rate / other:.1f}x)" for other in theirs)
            measure.row(case.task_name, f"{real:.0%}", work, f"{rate:.0f}", f"{startup_seconds:.0f} s", *cells)


def _predicting(case: Case, sample: list[Any], folder: Path, flags: dict[str, Any]) -> tuple[float, float]:
    """The rate, from the time that the sample takes beyond one example, and the time of that one."""
    times, tokens = [], []
    for examples in (sample[:1], sample):
        (folder / "new.jsonl").write_text("".join(json.dumps(case.as_json(example)) + "\n" for example in examples))
        times.append(measure.wwm_tf(case.runner, predict_file=folder / "new.jsonl", **flags).seconds)
        tokens.append(sum(map(len, _rows(case, examples))))
    return (tokens[1] - tokens[0]) / (times[1] - times[0]), times[0]


def _rows(case: Case, examples: list[Any]) -> list[list[int]]:
    """The token ids that the runner makes of them."""
    startup.import_tensorflow()
    import tensorflow as tf

    from wwm_tf.tasks.classification.head import ClassifierConfig
    from wwm_tf.tasks.question_answering.head import AnswerHeadConfig
    from wwm_tf.tasks.tagging.head import TaggerConfig

    pass
    from wwm_tf.tasks.question_answering.answers import AnswerFinder
    from wwm_tf.tasks.question_answering.processor import QuestionProcessor
    from wwm_tf.tasks.tagging.processor import TaggingProcessor

    model = Description.read(measure.MODEL, locations.find_weights(measure.MODEL)).with_settings(
        max_seq_length=case.length
    )
    model = dataclasses.replace(model, config=dataclasses.replace(model.config, num_hidden_layers=1))
    tasks: dict[str, Callable[[], Any]] = {
        "run_classifier": lambda: ClassificationTask(model, ClassifierConfig.numbered(2)),
        "run_ner": lambda: TaggingProcessor(model, TaggerConfig(("O",))),
        "run_squad": lambda: QuestionProcessor(model, AnswerHeadConfig(), AnswerFinder(False, False, 1)),
    }
    rows, _ = tasks[case.runner]().encode(examples)
    ids = rows.batch(tf.range(len(rows)), case.length)["input_ids"].numpy()
    return [row[:length].tolist() for row, length in zip(ids, rows.lengths, strict=True)]
