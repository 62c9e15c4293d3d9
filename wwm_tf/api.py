"""The functions of `wwm_tf`. Their keywords are the flags of the commands, and come from the same declarations."""

import dataclasses
import gc
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from wwm_tf import catalog, jobs, startup
from wwm_tf.checkpoints import overwriting
from wwm_tf.errors import KeywordError, UserError
from wwm_tf.options import Path, build
from wwm_tf.pretraining.create.options import CreationOptions
from wwm_tf.pretraining.options import PretrainingOptions
from wwm_tf.serving.options import LoadOptions
from wwm_tf.tasks.classification.options import ClassificationOptions
from wwm_tf.tasks.comparison import options as comparison
from wwm_tf.tasks.distillation import options as distillation
from wwm_tf.tasks.embedding.options import EmbeddingOptions
from wwm_tf.tasks.fine_tuning.options import Examples, as_file
from wwm_tf.tasks.multiple_choice.options import MultipleChoiceOptions
from wwm_tf.tasks.question_answering.options import QuestionAnsweringOptions
from wwm_tf.tasks.tagging.options import TaggingOptions
from wwm_tf.tasks.task import Task
from wwm_tf.training.options import TEMPERATURE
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
    user_dict: Any = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class _PretrainingKeywords(ExtensionOptions, GlyphOptions, ExtensionFile):
    input_file: Any = None
    eval_file: Any = None
    init_checkpoint: Any = None
    teacher: Any = None
    output_dir: Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class _TaskKeywords(
    ClassificationOptions,
    QuestionAnsweringOptions,
    TaggingOptions,
    MultipleChoiceOptions,
    EmbeddingOptions,
    MarkerOptions,
    ExtensionFile,
):
    prediction_files: ClassVar[Any]
    labels: Any = None
    output_dir: Any
    train: Examples | None = None
    dev: Examples | None = None
    test: Examples | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class _FineTuningKeywords(_TaskKeywords):
    task: str = dataclasses.field(kw_only=False)
    model: Path | None = dataclasses.field(default=None, kw_only=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _DistillationKeywords(_TaskKeywords):
    teacher: Path = dataclasses.field(kw_only=False)
    task: str | None = None
    init_checkpoint: Any = None
    unlabelled: Examples | None = None
    unlabelled_file: Any = None
    softmax_temperature: float = TEMPERATURE


@dataclasses.dataclass(frozen=True, kw_only=True)
class _ComparisonKeywords(_TaskKeywords):
    task: str = dataclasses.field(kw_only=False)
    models: Sequence[Path] | None = dataclasses.field(default=None, kw_only=False)
    init_checkpoint: Any = None
    learning_rate: Any = None
    num_runs: int = 5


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

    options, path = _options(LoadOptions, keywords), _model_path("model", model)
    with startup.session(shows_reports=False):
        return Model(path, options)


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
    """Fine-tunes a model, as the task's command, such as run_classifier.py, does. The same call resumes the run.

    Args:
        task: "classification", "question_answering", "tagging", "multiple_choice" or "embedding".
        model: A loaded model, or anything that `load` takes. A tagger can also start from None, without BERT.
        **keywords: The command's flags, of which `output_dir` is required, and the examples. `train` is trained on,
            `dev` chooses the best checkpoint, and predictions are written for `test`. Each is a path, or rows of
            mappings: a list of dictionaries, a pandas DataFrame or a Hugging Face data set.

    Returns:
        The best checkpoint's model. It is None if nothing is trained, as in a dry run, and on any worker but the chief.

    Example:
        model = wwm_tf.finetune("classification", BASE, train="train.csv", dev="dev.csv", output_dir="classifier")
    """
    chosen = _task(task)
    with startup.session():
        options = _options(chosen.options, _as_flags("model", model, keywords))
        has_model = jobs.finetune(chosen, options)
    return _trained(options.output_dir, has_model)


@_keywords_of(_DistillationKeywords)
def distill(teacher: Path, **keywords: Any) -> "Model | Any":
    """Trains a small model to give the results of a fine-tuned one. The same call resumes the run.

    Args:
        teacher: A loaded model, or anything that `load` takes.
        **keywords: Those of `finetune`, with `num_layers`, `bert_config_file` or `init_checkpoint` for the student's
            size. `unlabelled` holds more inputs, as a path, rows or texts. It may also replace `train`.

    Returns:
        The student. It is None in a dry run, and on any worker but the chief.

    Example:
        small = wwm_tf.distill("classifier", train="train.csv", dev="dev.csv", num_layers=3, output_dir="small")
    """
    if (inputs := keywords.pop("unlabelled", None)) is not None:
        if keywords.get("unlabelled_file") is not None:
            raise KeywordError("Pass either unlabelled or unlabelled_file.")
        is_list = isinstance(inputs, list | tuple | Iterator) or getattr(inputs, "ndim", 0) == 1
        rows = ({"text": item} if isinstance(item, str) else item for item in inputs) if is_list else inputs
        keywords["unlabelled_file"] = as_file("unlabelled", rows)
    with startup.session():
        path = _model_path("teacher", teacher)
        task = _task(name := keywords.get("task") or distillation.task_of(path))
        options = _options(distillation.of_task(name), _as_flags("", None, keywords) | {"teacher": path})
        has_model = jobs.finetune(task, options)
    return _trained(options.output_dir, has_model)


@_keywords_of(_ComparisonKeywords)
def compare(task: str, models: Sequence[Path] | None = None, **keywords: Any) -> dict[str, Any] | Any:
    """Fine-tunes several models with several seeds, and tells whether each is better than the first.

    The same call resumes the comparison.

    Args:
        task: Any task that `finetune` takes.
        models: Loaded models, or anything that `load` takes.
        **keywords: Those of `finetune`. `learning_rate` may be a list, and `num_runs` is 5 by default. The verdicts
            come from `test`, or else from the dev examples. Without `dev`, a fifth of `train` is set aside.

    Returns:
        The content of comparison.json. It is None in a dry run, and on any worker but the chief.

    Example:
        result = wwm_tf.compare("classification", [BASE, "model"], train="train.csv", test="test.csv", output_dir="out")
        print(result["models"][1]["verdict"])
    """
    _task(task)
    if not isinstance(rates := keywords.get("learning_rate"), str | None):
        keywords["learning_rate"] = ",".join(map(str, rates if isinstance(rates, Iterable) else [rates]))
    if models is None and keywords.get("init_checkpoint") is None:
        raise KeywordError("models is required.")
    with startup.session():
        return jobs.compare(_options(comparison.of_task(task), _as_flags("models", models, keywords) | {"task": task}))


def _model_path(keyword: str, model: Any) -> str:
    path = os.fspath(model) if isinstance(model, os.PathLike) else model
    if not (isinstance(path, str) and path and "\0" not in path):
        raise UserError(f"{keyword} must be a path, as a str or a pathlib.Path, not {model!r:.80}.")
    return os.path.expanduser(path)


def _task(name: str) -> Task:
    if not (isinstance(name, str) and (task := catalog.tasks().get(name))):
        raise UserError(f"task must be one of {', '.join(catalog.TASKS)}, not {name!r:.80}.")
    return task


def _as_flags(model_keyword: str, model: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """Returns the keywords with the model and the examples under the names of their flags."""
    values = {"init_checkpoint": (model_keyword, model)}
    values |= {f"{split}_file": (name, keywords.pop(name, None)) for name, split in _SPLITS.items()}
    for flag, (name, value) in values.items():
        if value is not None and keywords.get(flag) is not None:
            raise KeywordError(f"Pass either {name} or {flag}.")
        if value is not None:
            keywords[flag] = value if name == model_keyword else as_file(name, value)
    if not (any(map(keywords.get, ("train_file", "data_dir", "unlabelled_file"))) or keywords.get("do_train") is False):
        raise KeywordError("train is required. To score a trained model, call its method evaluate.")
    has_dev = keywords.get("eval_file") or keywords.get("eval_fraction")
    actions = {"do_train": True, "do_eval": has_dev, "do_predict": keywords.get("predict_file")}
    return {name: True for name, is_wanted in actions.items() if is_wanted} | _given(keywords)


def _trained(folder: str, has_model: bool) -> "Model | None":
    gc.collect()  # The run's weights and optimizer state are in reference cycles, and may take gigabytes.
    return load(folder) if has_model else None


def _given(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None or not name.startswith("do_")}


def _options[Options](kind: type[Options], keywords: dict[str, Any]) -> Options:
    overwriting.check(options := build(catalog.with_variants(kind), keywords, prefix=""))
    return options
