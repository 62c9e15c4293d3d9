"""The hooks through which a variant changes a model. Those for pre-training are in the `pretraining` package."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from wwm_tf import catalog
from wwm_tf.errors import UserError

if TYPE_CHECKING:
    import numpy as np

    from wwm_tf.text.tokens import Annotator
    from wwm_tf.text.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Variant:
    """A subclass's fields are saved with the model. If they all have their defaults, the model is not this variant.

    The command line imports every subclass, so a hook imports NumPy or TensorFlow only when it is called.
    """

    name: ClassVar[str]
    # If a variant changes the encoder, its fields are keys of bert_config.json, and transformers has no class for it.
    # Otherwise it changes only the text, and its fields are keys of wwm_tf.json.
    changes_encoder: ClassVar[bool] = False
    options: ClassVar[tuple[type, ...]] = ()  # Each extends the options class that is its first base.
    recipes: ClassVar[Mapping[str, Any]] = {}

    def __bool__(self) -> bool:
        return any(vars(self).values())

    @classmethod
    def from_config(cls, values: Mapping[str, Any]) -> Self:
        known = {field.name: values[field.name] for field in dataclasses.fields(cls) if field.name in values}
        if wrong := [name for name, value in known.items() if not isinstance(value, int) or value < 0]:
            raise UserError(f"{wrong[0]} must be a positive whole number, not {known[wrong[0]]!r}.")
        return cls(**known)

    @classmethod
    def is_named_in(cls, config: Mapping[str, Any]) -> bool:
        return any(prefix in str(config.get("architectures")) for prefix in cls.class_prefixes)

    @property
    def identity(self) -> dict[str, Any]:
        """Returns the values, by option, that must be the same when a fine-tuning run is resumed."""
        return {}

    def with_options(self, options: Any, model_name: str) -> Self:
        """Returns the variant with a command's options applied."""
        return self

    def with_tensors(self, tensor_names: Collection[str], model_name: str) -> Self:
        """Returns the variant that a model's tensors imply. The model's config may not mention it."""
        return self

    # Token annotation.

    input_features: ClassVar[tuple[str, ...]] = ()  # The features that the annotator adds, and the encoder reads.
    length_factor: ClassVar[int] = 1  # The default lengths are multiplied by this, to leave room for inserted tokens.

    def annotator(self, vocabulary: "Vocabulary", do_lower_case: bool, may_join: bool) -> "Annotator | None":
        return None

    def inserted_ids(self, vocabulary: "Vocabulary") -> list[int]:
        """Returns the ids of the tokens that stand for no text. Pooling and answers leave them out."""
        return []

    # Embedding or layer. `config` is a BertConfig.

    @property
    def added_tokens(self) -> Mapping[str, int]:
        """Returns the number of tokens after the base vocabulary, by the suffix of their tensors' names."""
        return {}

    def embedding_step(self, config: Any) -> Any:
        """Returns an `embeddings.EmbeddingStep`, or None."""

    def transformer_layer(self, config: Any, scope: str) -> Any:
        """Returns a layer that takes the place of a `TransformerLayer`, or None."""

    def extra_activations(self, hidden_size: int, length: int) -> int:
        """Returns how many more numbers each layer keeps for each position, for the estimate of memory."""
        return 0

    # Extra loss.

    head_scopes: ClassVar[Mapping[str, str]] = {}  # The name of its pre-training head in messages, by scope.

    @classmethod
    def extra_head(cls, config: Any) -> Any:
        """Returns that head, as a `heads.ExtraHead`."""

    # Bundle files.

    class_prefixes: ClassVar[tuple[str, ...]] = ()  # What its authors' PyTorch classes have in place of "Bert".
    pytorch_endings: ClassVar[tuple[tuple[str, str], ...]] = ()  # Further rows of the table in `checkpoints.names`.
    tied_tensors: ClassVar[Mapping[str, str]] = {}
    head_file: ClassVar[str] = ""  # Where a bundle keeps the tensors of its head.
    bundle_files: ClassVar[tuple[str, ...]] = ()  # Other files that must be fetched with the weights.
    obstacle: ClassVar[str | None] = None  # Why transformers cannot run a fine-tuned head of this variant.

    @classmethod
    def read_bundle(cls, folder: str, tensors: "dict[str, np.ndarray]") -> None:
        """Adds the tensors that a bundle keeps in other files."""

    def write_bundle(
        self, folder: str, config: dict[str, Any], vocabulary: "Vocabulary", tensors: "dict[str, np.ndarray]"
    ) -> str:
        """Writes its files, and returns what a user of the bundle must know.

        It may change the `config` of transformers, and take tensors out of `tensors`, before those are written.
        """
        return ""


def variant_types(changes_encoder: bool | None = None) -> list[type[Variant]]:
    return [kind for kind in catalog.variants() if changes_encoder in (None, kind.changes_encoder)]


def among[Kind: Variant](variants: Iterable[Variant], kind: type[Kind]) -> Kind:
    """Returns the variant of this kind, or one with default values if there is none."""
    return next((variant for variant in variants if isinstance(variant, kind)), kind())
