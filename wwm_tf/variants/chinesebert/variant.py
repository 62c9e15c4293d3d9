"""ChineseBERT's hooks for a model: its config, its embeddings and its bundle."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Self

from wwm_tf.modeling.variant import Variant
from wwm_tf.variants.chinesebert.layout import GLYPH_SIZE, GLYPHS, PINYIN_FILES, PINYIN_FOLDER, SPELLINGS
from wwm_tf.variants.chinesebert.options import RECIPES, GlyphOptions

if TYPE_CHECKING:
    import numpy as np

    from wwm_tf.text.tokens import Annotator
    from wwm_tf.text.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class ChineseBert(Variant):
    glyph_size: int = 0  # This is the number of pixels per token, in all fonts together.

    name = "ChineseBERT"
    changes_encoder = True
    options = (GlyphOptions,)
    recipes = RECIPES
    input_features = ("pinyin_ids",)
    class_prefixes = ("GlyceBert", "ChineseBert")
    pytorch_endings = (("_embeddings/embedding", "_embeddings/embedding/weight"),)
    bundle_files = tuple(f"{PINYIN_FOLDER}/{name}" for name in PINYIN_FILES)

    @classmethod
    def from_config(cls, values: Mapping[str, Any]) -> Self:
        return super().from_config({"glyph_size": GLYPH_SIZE if cls.is_named_in(values) else 0, **values})

    def with_tensors(self, tensor_names: Collection[str], model_name: str) -> Self:
        return type(self)(self.glyph_size or GLYPH_SIZE) if GLYPHS in tensor_names else self

    def annotator(self, vocabulary: "Vocabulary", do_lower_case: bool, may_join: bool) -> "Annotator | None":
        from wwm_tf.variants.chinesebert.reading import PinyinReader

        return PinyinReader()

    def embedding_step(self, config: Any) -> Any:
        from wwm_tf.variants.chinesebert.layers import GlyphsAndSounds

        return GlyphsAndSounds(config, self.glyph_size)

    @classmethod
    def read_bundle(cls, folder: str, tensors: "dict[str, np.ndarray]") -> None:
        if GLYPHS in tensors:
            from wwm_tf.variants.chinesebert import bundle

            tensors[SPELLINGS] = bundle.read_spellings(folder)

    def write_bundle(
        self, folder: str, config: dict[str, Any], vocabulary: "Vocabulary", tensors: "dict[str, np.ndarray]"
    ) -> str:
        from wwm_tf.variants.chinesebert import bundle

        bundle.write(folder, tensors, vocabulary)
        del tensors[SPELLINGS]
        config["architectures"] = ["Glyce" + config["architectures"][0].replace("ForPreTraining", "ForMaskedLM")]
        return "transformers has no class for ChineseBERT. The bundle is for the code of ShannonAI/ChineseBert."


VARIANT = ChineseBert
