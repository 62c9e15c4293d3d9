"""Takes a small built-in corpus from text to a PyTorch bundle, with a tiny model."""

import dataclasses
import importlib.resources
import os
import shlex
import shutil

from wwm_tf.cli.dispatch import dispatch
from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.options import option

_MARKER = ".wwm_tf_demo"
_CONFIG = {
    "hidden_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 192,
    "max_position_embeddings": 32,
    "type_vocab_size": 2,
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
}
_QUESTION = "图书[MASK]每天早上八点开门。"

USES_GPUS = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    output_dir: str = option("demo_output", "Where everything goes. An earlier demo's files there are replaced.")
    num_train_steps: int = option(1200, "How long to train.", least=1)


def run(options: Options) -> None:
    def path(name: str) -> str:
        return os.path.join(options.output_dir, name)

    if files.names_in(options.output_dir) and not os.path.exists(path(_MARKER)):
        raise UserError(f"{options.output_dir}: is in use. Choose another --output_dir.")
    staging.write(path(_MARKER), "")
    for earlier in ("model", "bundle"):
        shutil.rmtree(path(earlier), ignore_errors=True)
    corpus = importlib.resources.files("wwm_tf.cli").joinpath("demo_corpus.txt").read_text("utf-8")
    entries = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set("".join(corpus.split())))]
    staging.write(path("corpus.txt"), corpus)
    staging.write(path("vocab.txt"), "\n".join(entries) + "\n")
    staging.write_json(path("bert_config.json"), _CONFIG | {"vocab_size": len(entries)})

    _show_and_run(
        "create_pretraining_data",
        input_file=path("corpus.txt"),
        vocab_file=path("vocab.txt"),
        output_file=path("train.tfrecord"),
        max_seq_length=32,
        dupe_factor=200,
    )
    _show_and_run("inspect", path("train.tfrecord"), num_examples=1)
    _show_and_run(
        "run_pretraining",
        "--do_train",
        "--do_eval",
        input_file=path("train.tfrecord"),
        bert_config_file=path("bert_config.json"),
        output_dir=path("model"),
        num_train_steps=options.num_train_steps,
        learning_rate=0.02,
    )
    _show_and_run("convert_to_pytorch", tf_checkpoint_path=path("model"), pytorch_dump_path=path("bundle"))
    _show_and_run("fill_mask", path("bundle"), _QUESTION)
    print("\nA model this small can only learn its corpus by heart. For real use, start from a released one.")


def _show_and_run(*arguments: str, **values: object) -> None:
    command = [*arguments, *(f"--{name}={value}" for name, value in values.items())]
    print(f"\n$ wwm-tf {shlex.join(command)}", flush=True)
    dispatch(command)
