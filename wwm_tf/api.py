"""The functions of `wwm_tf`. Their keywords are the flags of the commands, and come from the same declarations."""

import dataclasses
import gc
import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from wwm_tf import catalog, jobs, startup
from wwm_tf.checkpoints import overwriting
from wwm_tf.errors import KeywordError, UserError
from wwm_tf.options import Path, build
from wwm_tf.pretraining.create.options import CreationOptions
from wwm_tf.pretraining.options import PretrainingOptions
from wwm_tf.serving.options import LoadOptions
from wwm_tf.tasks.classification.options import ClassificationOptions
from wwm_tf.tasks.fine_tuning.options import Examples, as_file
from wwm_tf.tasks.question_answering.options import QuestionAnsweringOptions
from wwm_tf.tasks.tagging.options import TaggingOptions
from wwm_tf.variants.chinesebert.options import GlyphOptions
from wwm_tf.variants.exbert.options import ExtensionFile, ExtensionOptions
from wwm_tf.variants.markbert.options import MarkedRecordOptions, MarkerOptions

if TYPE_CHECKING:
    from wwm_tf.serving.model import Model

_SPLITS = {"train": "train", "dev": "eval", "test": "predict"}  # By keyword, the words in the names of the flags.

# At run time, `catalog` adds the tasks' and the variants' options. These classes tell editors about them.


@dataclasses.dataclass(frozen=True, kw_only=True)
class _LoadKeywords(LoadOptions, ExtensionFile):
    model: Path = dataclasses.field(kw_only=False)
    bert_config_file: Any = None  # Every option for a path also takes a path object, a list of paths or a loaded model.
    vocab_file: Any = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class _CreationKeywords(MarkedRecordOptions, MarkerOptions):
    input_file: Any
    output_file: Any
    vocab_file: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class _PretrainingKeywords(ExtensionOptions, GlyphOptions, ExtensionFile):
    input_file: Any = None
    eval_file: Any = None
    init_checkpoint: Any = None
    output_dir: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class _FineTuningKeywords(
    ClassificationOptions, QuestionAnsweringOptions, TaggingOptions, MarkerOptions, ExtensionFile
):
    prediction_files: ClassVar[Any]
    task: str = dataclasses.field(kw_only=False)
    model: Path | None = dataclasses.field(default=None, kw_only=False)
    labels: Any = None
    output_dir: Any
    train: Examples | None = None
    dev: Examples | None = None
    test: Examples | None = None


def _keywords_of[**Keywords, Result](
    kind: Callable[Keywords, object],
) -> Callable[[Callable[..., Result]], Callable[Keywords, Result]]:
    """Gives a function of `**keywords` the signature of an options class, for type checkers and for `help`."""

    def decorate(function: Any) -> Any:
        function.__signature__ = inspect.signature(kind).replace(return_annotation=function.__annotations__["return"])
        return function

    return decorate


@_keywords_of(_LoadKeywords)
def load(model: Path, **keywords: Any) -> "Model":
    """Loads a model in order to use it.

    Args:
        model: A folder, a checkpoint, a name on the Hugging Face hub, or a quantised export.
        **keywords: `max_seq_length`, `precision`, and files that replace the model's own, such as `vocab_file`.

    Example:
        wwm_tf.load("google-bert/bert-base-chinese").fill_mask("北[MASK]是首都。")
    """
    from wwm_tf.serving.model import Model

    options, path = _options(LoadOptions, keywords), os.fspath(model) if isinstance(model, os.PathLike) else model
    if not (isinstance(path, str) and path and "\0" not in path):
        raise UserError(f"model must be a path, as a str or a pathlib.Path, not {model!r:.80}.")
    with startup.session(shows_reports=False):
        return Model(os.path.expanduser(path), options)


@_keywords_of(_CreationKeywords)
def create_pretraining_data(**keywords: Any) -> dict[str, int]:
    """Turns text into records for pre-training, as create_pretraining_data.py does.

    Args:
        **keywords: That command's flags. `input_file`, `vocab_file` and `output_file` are required.

    Returns:
        The numbers of "documents", "tokens", "records" and "eval_records".

    Example:
        wwm_tf.create_pretraining_data(input_file="corpus/*", vocab_file=BASE, output_file="train.tfrecord")
    """
    with startup.session():
        return jobs.create_pretraining_data(_options(CreationOptions, keywords))


@_keywords_of(_PretrainingKeywords)
def pretrain(**keywords: Any) -> "Model | Any":
    """Pre-trains a model on records, as run_pretraining.py does with --do_train. The same call resumes the run.

    Args:
        **keywords: That command's flags. `input_file` and `output_dir` are required. `init_checkpoint` may also be
            a loaded model.

    Returns:
        The trained model. It is None if nothing is trained, as in a dry run, and on any worker but the chief.

    Example:
        model = wwm_tf.pretrain(input_file="train.tfrecord", init_checkpoint=BASE, output_dir="model")
    """
    with startup.session():
        options = _options(PretrainingOptions, {"do_train": True} | _given(keywords))
        has_model = jobs.pretrain(options)
    return _trained(options.output_dir, has_model)


@_keywords_of(_FineTuningKeywords)
def finetune(task: str, model: Path | None = None, **keywords: Any) -> "Model | Any":
    """Fine-tunes a model, as run_classifier.py, run_squad.py or run_ner.py does. The same call resumes the run.

    Args:
        task: "classification", "question_answering" or "tagging".
        model: A loaded model, or anything that `load` takes. A tagger can also start from None, without BERT.
        **keywords: The command's flags, of which `output_dir` is required, and the examples. `train` is trained on,
            `dev` chooses the best checkpoint, and predictions are written for `test`. Each is a path, or rows of
            mappings: a list of dictionaries, a pandas DataFrame or a Hugging Face data set.

    Returns:
        The best checkpoint's model. It is None if nothing is trained, as in a dry run, and on any worker but the chief.

    Example:
        model = wwm_tf.finetune("classification", BASE, train="train.csv", dev="dev.csv", output_dir="classifier")
    """
    if not (isinstance(task, str) and (chosen := catalog.tasks().get(task))):
        raise UserError(f"task must be one of {', '.join(catalog.TASKS)}, not {task!r:.80}.")
    values = {"init_checkpoint": ("model", model)}
    values |= {f"{split}_file": (name, keywords.pop(name, None)) for name, split in _SPLITS.items()}
    for flag, (name, value) in values.items():
        if value is not None and keywords.get(flag) is not None:
            raise KeywordError(f"Pass either {name} or {flag}.")
        if value is not None:
            keywords[flag] = value if name == "model" else as_file(name, value)
    if not (keywords.get("train_file") or keywords.get("data_dir") or keywords.get("do_train") is False):
        raise KeywordError("train is required. To score a trained model, call its method evaluate.")
    actions = {f"do_{split}": True for split in _SPLITS.values() if split == "train" or keywords.get(f"{split}_file")}
    with startup.session():
        options = _options(chosen.options, actions | _given(keywords))
        has_model = jobs.finetune(chosen, options)
    return _trained(options.output_dir, has_model)


def _trained(folder: str, has_model: bool) -> "Model | None":
    gc.collect()  # The run's weights and optimizer state are in reference cycles, and may take gigabytes.
    return load(folder) if has_model else None


def _given(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None or not name.startswith("do_")}


def _options[Options](kind: type[Options], keywords: dict[str, Any]) -> Options:
    overwriting.check(options := build(catalog.with_variants(kind), keywords, prefix=""))
    return options
