"""Prints the best tokens for each [MASK] of a text."""

import dataclasses

import wwm_tf
from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, FlagError, flag, subset
from wwm_tf.cli.shared_flags import MODEL_HELP, DescriptionFlags
from wwm_tf.text import masks


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(DescriptionFlags):
    model: str = flag(REQUIRED, MODEL_HELP, positional=True)
    text: str = flag(REQUIRED, "Text with one [MASK] for each hidden character.", positional=True)
    top_k: int = flag(5, "How many candidates to print for each.", least=1)


def run(flags: Flags) -> None:
    try:  # In an ASCII locale, Python hands over the bytes of Chinese text undecoded.
        text = flags.text.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise FlagError("The text is not UTF-8. Set the terminal's encoding, and LANG to match.") from None
    masks.parts_around(text)
    startup.import_tensorflow()
    model = wwm_tf.load(flags.model, **dataclasses.asdict(subset(DescriptionFlags, flags)))
    for number, candidates in enumerate(model.fill_mask(text, flags.top_k), 1):
        print(f"[MASK] {number}:", "  ".join(f"{item.token} {item.probability:.3f}" for item in candidates))
