"""Chinese BERT with whole-word masking, in TensorFlow."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from wwm_tf.errors import UserError
from wwm_tf.results import Answer, Candidate, Choice, Classification, Labels, NamedEntity, Score

if TYPE_CHECKING:
    from wwm_tf.api import compare, create_pretraining_data, distill, finetune, load, pretrain
    from wwm_tf.serving.keras_encoder import Encoder as Encoder
    from wwm_tf.serving.model import Model

__version__ = "0.4.0"
__all__ = [
    "Answer",
    "Candidate",
    "Choice",
    "Classification",
    "Labels",
    "Model",
    "NamedEntity",
    "Score",
    "UserError",
    "compare",
    "create_pretraining_data",
    "distill",
    "finetune",
    "load",
    "pretrain",
]
_MODULES = {"Model": "serving.model", "Encoder": "serving.keras_encoder"}


def __getattr__(name: str) -> Any:
    """Imports the rest when it is first used, because every command and worker process imports this module."""
    if name not in (*__all__, *_MODULES):
        raise AttributeError(f"module 'wwm_tf' has no attribute {name!r}")
    if name == "Encoder":
        importlib.import_module("wwm_tf.startup").import_tensorflow()
    return getattr(importlib.import_module(f"wwm_tf.{_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "Encoder", "__version__"]


if "tf_keras" in sys.modules:  # This lets it load a saved model that was built on our encoder.
    __getattr__("Encoder")
