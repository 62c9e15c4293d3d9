"""exBERT's hooks for a model: its config, its layers and its bundle."""

import dataclasses
import os
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.modeling.config import BertConfig
from wwm_tf.modeling.variant import Variant
from wwm_tf.variants.exbert.options import RECIPES, ExtensionFile, ExtensionOptions

if TYPE_CHECKING:
    import numpy as np

    from wwm_tf.text.tokens import Annotator
    from wwm_tf.text.vocabulary import Vocabulary

SUFFIX = "_ADD"  # It is in the name of each of the extension's tensors.
_CONFIG_FILE = "bert_config_ex.json"
# This maps our names to the keys of that second config.
_CONFIG_KEYS = {
    "added_vocab_size": "vocab_size",
    "extension_hidden_size": "hidden_size",
    "extension_intermediate_size": "intermediate_size",
    "extension_attention_heads": "num_attention_heads",
}


@dataclasses.dataclass(frozen=True)
class ExBert(Variant):
    added_vocab_size: int = 0  # The ids of the added tokens follow those of the base.
    extension_hidden_size: int = 0  # The width of attention in the extension module.
    extension_intermediate_size: int = 0
    extension_attention_heads: int = 0
    has_exbert_quirks: bool = False  # The original code's embeddings have quirks, which its weights depend on.

    name = "exBERT"
    changes_encoder = True
    options = (ExtensionFile, ExtensionOptions)
    recipes = RECIPES
    pytorch_endings = (
        ("cls/predictions/output_bias_ADD", "cls/predictions/bias_ADD"),
        ("_embeddings_ADD", "_embeddings_ADD/weight"),
    )
    tied_tensors: ClassVar = {"cls.predictions.decoder_ADD.weight": "bert.embeddings.word_embeddings_ADD.weight"}
    bundle_files = (_CONFIG_FILE,)

    def __post_init__(self) -> None:
        width, inner, heads = self._sizes
        if width and not (heads and inner and width % heads == 0):
            raise UserError(f"an extension {width} wide needs an intermediate size, and heads that divide its width.")

    def __bool__(self) -> bool:
        return bool(self.added_vocab_size or self.extension_hidden_size)

    @property
    def joins_words(self) -> bool:
        """Whether an added Chinese word is one token. The original exBERT split such words by BERT's rules."""
        return self.added_vocab_size > 0 and not self.has_exbert_quirks

    @property
    def added_tokens(self) -> Mapping[str, int]:
        return {SUFFIX: self.added_vocab_size} if self.added_vocab_size else {}

    @property
    def _sizes(self) -> tuple[int, int, int]:
        return self.extension_hidden_size, self.extension_intermediate_size, self.extension_attention_heads

    def with_options(self, options: Any, model_name: str) -> Self:
        if not (path := getattr(options, "extension_config_file", None)):
            return self
        sizes = read_extension_sizes(path)
        if not self:  # Our own models describe their extension, so one that needs this file is from the original code.
            return type(self)(**sizes, has_exbert_quirks=True)
        # When an extension is made here, the vocabulary decides how many tokens it adds.
        if type(self)(**sizes)._sizes != self._sizes:
            raise UserError(f"{model_name}: has an extension of other sizes. Leave --extension_config_file out.")
        return self

    def with_tensors(self, tensor_names: Collection[str], model_name: str) -> Self:
        if not self and any(SUFFIX in name for name in tensor_names):
            raise UserError(f"{model_name}: is an exBERT. Pass its second config as --extension_config_file.")
        return self

    def annotator(self, vocabulary: "Vocabulary", do_lower_case: bool, may_join: bool) -> "Annotator | None":
        from wwm_tf.variants.exbert.added_words import WordJoiner

        return WordJoiner(vocabulary, do_lower_case) if self.joins_words and may_join else None

    def embedding_step(self, config: Any) -> Any:
        from wwm_tf.variants.exbert.layers import AddedEmbeddings

        return AddedEmbeddings(config, self.added_vocab_size, self.has_exbert_quirks)

    def transformer_layer(self, config: Any, scope: str) -> Any:
        from wwm_tf.variants.exbert.layers import ExtendedLayer

        return ExtendedLayer(config, scope, self._sizes) if self.extension_hidden_size else None

    def extra_activations(self, hidden_size: int, length: int) -> int:
        width, inner, heads = self._sizes
        return 5 * hidden_size + 4 * width + 2 * inner + 2 * heads * length if width else 0

    def write_bundle(
        self, folder: str, config: dict[str, Any], vocabulary: "Vocabulary", tensors: "dict[str, np.ndarray]"
    ) -> str:
        sizes = {theirs: getattr(self, ours) for ours, theirs in _CONFIG_KEYS.items()}
        base = BertConfig.from_dict(config).to_transformers_dict()  # This leaves out the keys of the head.
        staging.write_json(os.path.join(folder, _CONFIG_FILE), base | sizes)
        remark = "transformers has no class for exBERT. The bundle has the names and configs of cgmhaicenter/exBERT."
        warning = " This model was not trained with the quirks that the embeddings have in that code."
        return remark if self.has_exbert_quirks else remark + warning


VARIANT = ExBert


def read_extension_sizes(path: str) -> dict[str, Any]:
    values = files.read_json(path)
    if missing := [key for key in _CONFIG_KEYS.values() if type(values.get(key)) is not int or values[key] < 0]:
        raise UserError(f"{path}: an extension's config needs a whole number as {missing[0]}.")
    return {ours: values[theirs] for ours, theirs in _CONFIG_KEYS.items()}
