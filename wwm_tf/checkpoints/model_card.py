"""Writes a model card in the format of the Hugging Face hub. Its only texts are the labels and built-in samples."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from wwm_tf.checkpoints import transformers_heads
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.heads import SAMPLE, Usage
from wwm_tf.io import staging

FILE = "README.md"
_MAX_LABELS = 200
_MASKED = f'"{SAMPLE[:2]}[MASK]{SAMPLE[3:]}"'
_FILLING = Usage("fill-mask", f"fill_mask({_MASKED})", arguments=_MASKED)
_STATES = Usage("feature-extraction", f'embed("{SAMPLE}")')
_VECTORS = Usage(
    "sentence-similarity",
    f'embed("{SAMPLE}")',
    code=f'from sentence_transformers import SentenceTransformer\n\nprint(SentenceTransformer(".").encode("{SAMPLE}"))',
)


def usage_of(description: Description, fills_masks: bool) -> Usage:
    head = description.settings.head
    return (head and head.usage) or (_VECTORS if description.settings.pooling else _FILLING if fills_masks else _STATES)


def for_wwm_tf(usage: Usage) -> str:
    return f'import wwm_tf\n\nprint(wwm_tf.load(".").{usage.call})'


def write_for_bundle(folder: str, description: Description, fills_masks: bool, length: int) -> None:
    usage, head = usage_of(description, fills_masks), description.settings.head
    if description.variants or transformers_heads.obstacle(description):
        return write(folder, description, usage, "wwm_tf", for_wwm_tf(usage), ["transformers cannot run all of it."])
    code = f'from transformers import pipeline\n\nprint(pipeline("{usage.tag}", model=".")({usage.arguments}))'
    library = "sentence-transformers" if usage is _VECTORS else "transformers"
    return write(folder, description, usage, library, usage.code or code, head.pipeline_advice(length) if head else ())


def write(
    folder: str, description: Description, usage: Usage, library: str, code: str, notes: Iterable[str] = ()
) -> None:
    """`code` runs in the model's folder, with `library`."""
    config, settings, provenance = description.config, description.settings, description.provenance
    entries = description.known_vocabulary.entries
    is_chinese = 2 * sum("\u4e00" <= entry[-1:] <= "\u9fff" for entry in entries) > len(entries)
    metadata = {
        "language": "zh" if is_chinese else None,
        "library_name": library,
        "pipeline_tag": usage.tag,
        "base_model": provenance.base_model,
        "tags": ["bert", "wwm_tf", *(variant.name.lower() for variant in description.variants)],
    }
    sizes = {
        "layers": config.num_hidden_layers,
        "hidden_size": config.hidden_size,
        "vocab_size": config.total_vocab_size,
    }
    text = {"max_seq_length": settings.max_seq_length, "do_lower_case": description.lower_cases}
    origin = f" It comes from {_code(provenance.base_model)}." if provenance.base_model else ""
    sections = {
        "Use": f"Run this in the model's folder. {' '.join(notes)}".rstrip() + f"\n\n```python\n{code}\n```",
        "Labels": _labels(getattr(settings.head, "labels", ())),
        "Scores": _table("On its dev data", {name.removeprefix("eval_"): x for name, x in provenance.scores.items()}),
        "Settings": _table("Setting", sizes | text | dict(sorted(provenance.training.items()))),
    }
    front = yaml.safe_dump({name: value for name, value in metadata.items() if value}, sort_keys=False)
    body = "".join(f"\n## {title}\n\n{content}\n" for title, content in sections.items() if content)
    title = f"# A BERT for {(usage.tag or 'prediction').replace('-', ' ')}\n\nThis model was saved by wwm_tf.{origin}\n"
    staging.write(os.path.join(folder, FILE), f"---\n{front}---\n\n{title}{body}")


def _labels(labels: tuple[str, ...]) -> str:
    rest = f", and {len(labels) - _MAX_LABELS:,} more in wwm_tf.json" if len(labels) > _MAX_LABELS else ""
    return f"In order: {', '.join(map(_code, labels[:_MAX_LABELS]))}{rest}." if labels else ""


def _code(text: str) -> str:
    """Returns a code span, in which no character of a label can act as Markdown or HTML."""
    escaped = json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace").decode()
    fence = "`" * (1 + max(map(len, re.findall("`+", escaped)), default=0))
    return f"{fence} {escaped} {fence}" if len(fence) > 1 else f"`{escaped}`"


def _table(title: str, values: Mapping[str, Any]) -> str:
    shown = {name: f"{value:.4g}" if isinstance(value, float) else value for name, value in values.items()}
    rows = [f"| {name} | {value} |" for name, value in shown.items() if value is not None]
    return "\n".join([f"| {title} | Value |", "|---|---|", *rows]) if rows else ""
