"""Prints the best tokens for each [MASK] of a text."""

import dataclasses

import wwm_tf
from wwm_tf import catalog
from wwm_tf.checkpoints.options import MODEL_HELP, ModelFiles
from wwm_tf.errors import FlagError
from wwm_tf.options import REQUIRED, fields_of, option
from wwm_tf.text import masks

USES_GPUS = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ModelFiles):
    model: str = option(REQUIRED, MODEL_HELP, positional=True)
    text: str = option(REQUIRED, "Text with one [MASK] for each hidden character.", positional=True)
    top_k: int = option(5, "How many candidates to print for each.", least=1)


def run(options: Options) -> None:
    try:  # In an ASCII locale, Python hands over the bytes of Chinese text undecoded.
        text = options.text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise FlagError("The text is not UTF-8. Set the terminal's encoding, and LANG to match.") from None
    masks.parts_around(text)
    model = wwm_tf.load(
        options.model, **{name: getattr(options, name) for name in fields_of(catalog.with_variants(ModelFiles))}
    )
    for number, candidates in enumerate(model.fill_mask(text, options.top_k), 1):
        print(f"[MASK] {number}:", "  ".join(f"{item.token} {item.probability:.3f}" for item in candidates))
