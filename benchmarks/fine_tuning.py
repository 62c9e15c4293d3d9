"""Fine-tuning and prediction with BERT-base on each task, through the commands, beside two peers."""

import dataclasses
import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks import measure
from wwm_tf import catalog
from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.description import Description
from wwm_tf.readers.data_file import DataFile


@dataclasses.dataclass(frozen=True)
class Case:
    task: str
    runner: str
    task_name: str | None
    file: str
    length: int
    batch_size: int
    steps: int
    peer_batches: int
    predicted: int  # The number of examples to predict.
    as_json: Callable[[Any], dict[str, str]] = lambda example: {"text": example.text}
    head: str | None = None  # The peer's head, if it is not the runner's usual one. Only transformers runs it, grouped.


CASES = (
    Case("classification", "run_classifier", "chnsenticorp", "chnsenticorp/dev.tsv", 256, 32, 12, 3, 400),
    Case("tagging", "run_ner", "peopledaily", "peopledaily/dev.txt", 256, 16, 30, 6, 1000),
    Case("question_answering", "run_squad", "drcd", "drcd/DRCD_dev.json", 512, 4, 14, 3, 60,
         lambda question: {"question": question.text, "context": question.passage}),
)  # fmt: skip
OTHER_HEADS = (
    Case("classification", "run_classifier", None, "car_topics/dev.jsonl", 128, 32, 5, 3, 250, head="multi_label"),
    Case("classification", "run_classifier", "stsb", "sts_b/sts-b-dev.txt", 128, 32, 5, 3, 250,
         lambda pair: {"text": pair.text, "text_b": pair.text_b}, head="regression"),
    Case("tagging", "run_ner", "cmeee", "cmeee/dev.json", 256, 16, 7, 4, 180, head="global_pointer"),
)  # fmt: skip

type Encode = Callable[[list[Any]], list[list[int]]]  # Returns the token ids of each row of these examples.


def run(cases: Sequence[Case], corpus: Path, folder: Path) -> None:
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # For Model Garden too.
    peers = ("Model Garden, padded", "`transformers`, padded", "`transformers`, grouped")
    measure.table("Data", "Real", "Work", "wwm_tf", "Start-up", *peers)
    for case in cases:
        file, model = measure.reference_data() / case.file, folder / "model"
        examples, encode = _read(case, file)
        rows = encode(examples)
        sample = examples[:: len(examples) // case.predicted][: case.predicted]
        trained = measure.wwm_tf(
            case.runner,
            train_file=file,
            init_checkpoint=measure.MODEL,
            train_batch_size=case.batch_size,
            num_train_epochs=case.steps * case.batch_size / len(rows),
            max_seq_length=case.length,
            task_name=case.task_name or "",
            output_dir=model,
        )
        ours = {"train": measure.training_rate(model, trained), "predict": _predicting(case, encode, sample, folder)}
        shutil.rmtree(model)

        (folder / "rows.json").write_text(json.dumps(rows))
        garden = {} if case.head else _peer_rates("model_garden", case, folder / "rows.json")
        hugging_face = _peer_rates("transformers", case, folder / "rows.json")
        real = sum(map(len, rows)) / len(rows) / case.length
        for work, (rate, startup_seconds) in ours.items():
            theirs = (garden.get(f"padded {work}"), hugging_face.get(f"padded {work}"), hugging_face[f"grouped {work}"])
            cells = (f"{other:.0f} ({rate / other:.1f}x)" if other else "" for other in theirs)
            measure.row(
                case.task_name or file.parent.name,
                f"{real:.0%}",
                work,
                f"{rate:.0f}",
                f"{startup_seconds:.0f} s",
                *cells,
            )


def _peer_rates(peer: str, case: Case, rows: Path) -> dict[str, float]:
    arguments = (case.head or case.runner, rows, case.length, case.batch_size, case.peer_batches)
    return json.loads(measure.python("-m", "benchmarks.peer_fine_tuning", peer, *arguments).output)


def _predicting(case: Case, encode: Encode, sample: list[Any], folder: Path) -> tuple[float, float]:
    """Returns the tokens per second after the first example, and the seconds that one example takes."""
    times, tokens, flags = [], [], {"task_name": case.task_name or "", "output_dir": folder / "model"}
    for examples in (sample[:1], sample):
        (folder / "new.jsonl").write_text("".join(json.dumps(case.as_json(example)) + "\n" for example in examples))
        times.append(measure.wwm_tf(case.runner, predict_file=folder / "new.jsonl", **flags).seconds)
        tokens.append(sum(map(len, encode(examples))))
    return (tokens[1] - tokens[0]) / (times[1] - times[0]), times[0]


def _read(case: Case, file: Path) -> tuple[list[Any], Encode]:
    """Reads and encodes the examples as the runner does."""
    task = catalog.tasks()[case.task]
    data = task.files(task.options(output_dir="unused", train_file=str(file), task_name=case.task_name))
    examples = data.read(DataFile(str(file)), None, needs_labels=True)
    description = Description.read(measure.MODEL, locations.find_weights(measure.MODEL))
    description = data.with_new_head(examples, description).with_settings(max_seq_length=case.length)
    processor = task.processor(description, None)

    def encode(examples: list[Any]) -> list[list[int]]:
        rows, _ = processor.encode(examples)
        return [ids[:length].tolist() for ids, length in zip(rows.batch()["input_ids"], rows.lengths, strict=True)]

    return examples, encode
