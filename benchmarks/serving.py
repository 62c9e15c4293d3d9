"""Each method of a loaded BERT-base, from Python and through wwm-tf predict, beside transformers."""

import json
import shutil
from pathlib import Path

from benchmarks import measure
from wwm_tf.readers.data_file import DataFile
from wwm_tf.tasks.question_answering.questions import read_questions
from wwm_tf.tasks.tagging.sentences import read_sentences

# The runner that makes each head, and its training file. One step will do, since only the speed counts.
_HEADS = {
    "classify": ("run_classifier", "chnsenticorp/dev.tsv"),
    "tag": ("run_ner", "resume_ner/dev.char.bmes"),
    "answer": ("run_squad", "cmrc2018/cmrc2018_trial.json"),
}


def run(corpus: Path, folder: Path) -> None:
    measure.table(
        "Method", "Runner", "Start to first result", "One more text", "Texts/s", "`wwm-tf predict`, one and all"
    )
    for method, texts in _texts(corpus).items():
        model = folder / "model"
        if method in _HEADS:
            runner, file = _HEADS[method]
            short = {"num_train_epochs": 1e-6, "train_batch_size": 1, "init_checkpoint": measure.MODEL}
            measure.wwm_tf(runner, train_file=measure.reference_data() / file, output_dir=model, **short)
        source = model if method in _HEADS else measure.MODEL
        measure.wwm_tf("export", source, folder / "exported", format="quantized")
        (folder / "texts.json").write_text(json.dumps(texts))
        keys = ("question", "context") if method == "answer" else ("text",)
        lines = [json.dumps(dict(zip(keys, row, strict=True))) + "\n" for row in texts]
        for name, path in (("transformers", measure.MODEL), ("wwm_tf", source), ("quantised", folder / "exported")):
            timing = measure.python("-m", "benchmarks.peer_serving", name, path, method, folder / "texts.json")
            first, again, rate = json.loads(timing.output)
            streamed = []
            for count in () if name == "transformers" else (1, len(lines)):
                (folder / "input.jsonl").write_text("".join(lines[:count]))
                streamed.append(f"{measure.wwm_tf('predict', path, folder / 'input.jsonl', task=method).seconds:.1f} s")
            measure.row(
                f"`{method}`", name, f"{first:.1f} s", f"{again * 1000:.0f} ms", f"{rate:.1f}", ", ".join(streamed)
            )
        for made in (model, folder / "exported"):
            shutil.rmtree(made, ignore_errors=True)


def _texts(corpus: Path) -> dict[str, list[list[str]]]:
    """Returns about 15,000 tokens for each method."""
    data = measure.reference_data()
    reviews = (data / "chnsenticorp/train.tsv").read_text("utf-8").splitlines()[1::60]
    sentences = [line for line in corpus.read_text("utf-8").splitlines() if 10 < len(line) < 400]
    questions = read_questions(DataFile(str(data / "drcd/DRCD_dev.json")), False)
    return {
        "embed": [[line] for line in sentences[:: len(sentences) // 350]],
        "fill_mask": [[f"{line[:5]}[MASK]{line[6:]}"] for line in sentences[1 :: len(sentences) // 350]],
        "classify": [[line.partition("\t")[2]] for line in reviews],
        "tag": [[item.text] for item in read_sentences(DataFile(str(data / "resume_ner/dev.char.bmes")), False)],
        "answer": [[item.text, item.passage] for item in questions if len(item.text + item.passage) < 500][::70],
    }
