"""The size and shape of a model."""

import dataclasses
from typing import Any

from wwm_tf.errors import UserError
from wwm_tf.modeling.variant import Variant, among, variant_types

ACTIVATIONS = ("gelu", "relu", "tanh", "linear", "swish")
GELU_FORMS = ("tanh", "erf")
_TANH_GELU_NAMES = ("gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast", "gelu_accurate")
# The other names that transformers has for these activations.
_ACTIVATION_NAMES = {name: {"hidden_act": "gelu", "gelu_form": "tanh"} for name in _TANH_GELU_NAMES} | {
    "gelu_python": {"hidden_act": "gelu", "gelu_form": "erf"},
    "silu": {"hidden_act": "swish"},
}
# The values that these keys may have, besides null. Any other value describes a model that is not a BERT.
_SUPPORTED_VALUES: dict[str, tuple[Any, ...]] = {
    "position_embedding_type": ("absolute",),
    "ln_type": ("postln",),
    "pruned_heads": ({},),
    "quantization_config": ({},),
    **dict.fromkeys(("is_decoder", "is_causal", "add_cross_attention", "pre_layer_norm"), (False,)),
    **dict.fromkeys(("use_relative_position", "relative_attention", "rotary_value"), (False,)),
}
_SHARED_LAYER_KEYS = ("num_hidden_groups", "inner_group_num")  # ALBERT has these.


@dataclasses.dataclass(frozen=True)
class BertConfig:
    """Google's bert_config.json, with the same defaults, and with the last three fields added."""

    vocab_size: int
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    hidden_act: str = "gelu"
    hidden_dropout_prob: float = 0.1
    attention_probs_dropout_prob: float = 0.1
    max_position_embeddings: int = 512
    type_vocab_size: int = 16
    initializer_range: float = 0.02
    layer_norm_eps: float = 1e-12
    gelu_form: str = "tanh"  # "gelu" means the tanh form to Google's code and the erf form to PyTorch.
    variants: tuple[Variant, ...] = ()  # Those that change the encoder. In the file, their fields are further keys.

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            least = 0 if field.name == "num_hidden_layers" else 1
            if field.type is int and not (type(value) is int and value >= least):
                raise UserError(f"{field.name} must be a positive whole number, not {value!r}.")
            if field.type is float and not (type(value) in (int, float) and 0 <= value < 1):
                raise UserError(f"{field.name} must be at least 0 and below 1, not {value!r}.")
        for name, choices in (("hidden_act", ACTIVATIONS), ("gelu_form", GELU_FORMS)):
            if getattr(self, name) not in choices:
                raise UserError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        if self.hidden_size % (heads := self.num_attention_heads):
            raise UserError(f"hidden_size {self.hidden_size} is not a multiple of num_attention_heads {heads}.")

    @classmethod
    def from_dict(cls, values: dict[str, Any], gelu_form: str | None = None) -> "BertConfig":
        """Reads a config in the format of Google or of transformers. `gelu_form` overrides what it means by gelu."""
        _check_is_bert(values)
        if "vocab_size" not in values:
            raise UserError("there is no vocab_size. Is this a BERT config?")
        known = {field.name: values[field.name] for field in dataclasses.fields(cls) if field.name in values}
        if "model_type" in values:
            known.setdefault("type_vocab_size", 2)
        known |= _ACTIVATION_NAMES.get(str(known.get("hidden_act")), {})
        known["variants"] = tuple(filter(None, (kind.from_config(values) for kind in variant_types(True))))
        known.setdefault("gelu_form", gelu_form or ("erf" if "model_type" in values else "tanh"))
        return cls(**known)

    @property
    def is_bert(self) -> bool:
        """Returns False for a tagger that has only character embeddings. The config of such a model has no layers."""
        return self.num_hidden_layers > 0

    @property
    def total_vocab_size(self) -> int:
        return sum(self.vocabulary_parts.values())

    @property
    def vocabulary_parts(self) -> dict[str, int]:
        """Returns the sizes of the base vocabulary and of any added one, by the suffix of their tensors' names."""
        return {"": self.vocab_size} | {key: size for item in self.variants for key, size in item.added_tokens.items()}

    def with_variants(self, *changed: Variant) -> "BertConfig":
        variants = (among([*changed, *self.variants], kind) for kind in variant_types(True))
        return dataclasses.replace(self, variants=tuple(filter(None, variants)))

    def to_dict(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "variants"}
        return own | {name: value for variant in self.variants for name, value in vars(variant).items() if value}

    def to_transformers_dict(self) -> dict[str, Any]:
        values = self.to_dict() | {"model_type": "bert"}
        if values.pop("gelu_form") == "tanh" and self.hidden_act == "gelu":
            values["hidden_act"] = "gelu_new"
        return values

    def check_length(self, length: int, origin: str) -> None:
        if self.is_bert and length > self.max_position_embeddings:
            limit = f"{self.max_position_embeddings} positions (max_position_embeddings)"
            raise UserError(f"{origin}: length {length} is beyond the model's {limit}.")


def _check_is_bert(values: dict[str, Any]) -> None:
    model_types = ("bert", "ernie", *(kind.name.lower() for kind in variant_types(True)))
    for key, supported in {"model_type": model_types, **_SUPPORTED_VALUES}.items():
        if values.get(key) not in (None, *supported):
            raise UserError(f"{key} is {values[key]!r}; only {supported[0]!r} is supported.")
    differences = [f"shared layers ({key})" for key in _SHARED_LAYER_KEYS if key in values][:1]
    if values.get("embedding_size") not in (None, values.get("hidden_size", BertConfig.hidden_size)):
        differences.insert(0, "an embedding_size that is not its hidden_size")
    if "AutoModel" in str(values.get("auto_map")) and not any(kind.is_named_in(values) for kind in variant_types()):
        differences.append("code of its own (auto_map)")
    if differences:
        raise UserError(f"this model has {' and '.join(differences)}. Only BERT's architecture is supported.")
