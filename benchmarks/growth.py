"""Times each file reader on a usual input and on ten times as much. The model is tiny, so that it takes no time."""

import dataclasses
import json
import random
import shutil
from collections.abc import Callable
from pathlib import Path

from benchmarks import measure
from wwm_tf.checkpoints.locations import find_vocabulary

_CONFIG = {"vocab_size": 21128, "hidden_size": 16, "intermediate_size": 16, "type_vocab_size": 2}
_CONFIG |= {"num_hidden_layers": 1, "num_attention_heads": 1}


@dataclasses.dataclass(frozen=True)
class Case:
    unit: str
    count: int
    file: str
    text: Callable[[int], str]  # Returns a file's text with this many units.
    command: str  # FILE stands for the file, and OUT for an output.


def run(corpus: Path, folder: Path) -> None:
    (folder / "config.json").write_text(json.dumps(_CONFIG))
    measure.table("Command", "Input", "Time", "Memory", "Ten times as much", "Memory")
    for case in _cases(corpus, folder):
        file, output, cells = folder / case.file, folder / "out", []
        for count in (case.count, 10 * case.count):
            file.write_text(case.text(count), "utf-8")
            name, *rest = case.command.replace("FILE", str(file)).replace("OUT", str(output / "made")).split()
            result = measure.wwm_tf(name, *rest)
            cells += [f"{result.seconds:.1f} s", f"{result.peak_gigabytes:.2f} GB"]
            if (folder / name).exists():
                shutil.rmtree(output, ignore_errors=True)
            else:  # Later cases predict with the first model of each runner.
                shutil.move(output, folder / name)
        measure.row(f"`{name}`", f"{case.count:,} {case.unit}", *cells)


def _cases(corpus: Path, folder: Path) -> list[Case]:
    lines = [line for line in corpus.read_text("utf-8").splitlines() if 10 < len(line) < 100 and line[0].isalpha()]
    lines = ["".join(line.split()).replace('"', "") for line in lines]
    characters, generator = sorted(set(filter(str.isalpha, "".join(lines[:2000])))), random.Random(0)
    tagged = measure.reference_data() / "resume_ner/dev.char.bmes"

    def each(write: Callable[[int, str], str], first: str = "") -> Callable[[int], str]:
        return lambda count: first + "".join(write(at, lines[at % len(lines)]) + "\n" for at in range(count))

    def word() -> str:
        return "".join(generator.choices(characters, k=generator.randint(2, 6)))

    def question(number: int, line: str) -> str:
        answers = {"text": [line[2:5]], "answer_start": [2]}
        return json.dumps(
            {"id": str(number), "question": line[:8], "context": f"{line * 10}{number}", "answers": answers}
        )

    def columns(number: int, line: str) -> str:
        return "".join(f"{character} {'O' if at else 'B-X'}\n" for at, character in enumerate(line))

    new = f"--bert_config_file={folder}/config.json --vocab_file={find_vocabulary(measure.MODEL)} --output_dir=OUT"
    new += " --num_train_epochs=1e-6"
    lexical = f"run_ner --train_file={tagged} --lexicon_encoder=lattice --lexicon_file=FILE {new}"
    classifier, tagger = (folder / runner / "made" for runner in ("run_classifier", "run_ner"))
    plain, vector = each(lambda _, line: line), " 0.25" * 50
    return [
        Case("CSV rows, to train on", 20_000, "train.csv", each(lambda at, line: f'"{line}",{at % 2}', "text,label\n"),
             f"run_classifier --train_file=FILE {new}"),
        Case("sentences in columns, to train on", 10_000, "train.txt", each(columns),
             f"run_ner --train_file=FILE {new}"),
        Case("questions, to train on", 5_000, "train.jsonl", each(question), f"run_squad --train_file=FILE {new}"),
        Case("words in a lexicon", 100_000, "words.txt", each(lambda *_: word(), "公司\n"), lexical),
        Case("word vectors", 50_000, "words.vec", each(lambda *_: word() + vector, f"公司{vector}\n"), lexical),
        Case("lines, to classify", 20_000, "new.txt", plain, f"predict {classifier} FILE --output_file=OUT"),
        Case("characters in one line, to tag", 50_000, "new.txt", lambda count: "".join(lines)[:count],
             f"predict {tagger} FILE --output_file=OUT"),
        Case("lines", 3_000, "new.txt", plain,
             f"extract_features --init_checkpoint={classifier} --input_file=FILE --output_file=OUT"),
        Case("lines", 20_000, "corpus.txt", plain,
             f"extend_vocab --vocab_file={measure.MODEL} --input_file=FILE --output_file=OUT"),
    ]  # fmt: skip
