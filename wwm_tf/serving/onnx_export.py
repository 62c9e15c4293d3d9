"""Writes a model as ONNX, with its tokenizer and its card."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping

import numpy as np

from wwm_tf.checkpoints import conversion, locations, model_card, transformers_heads
from wwm_tf.checkpoints.description import Description
from wwm_tf.checkpoints.heads import SAMPLE
from wwm_tf.errors import UserError, check_installed
from wwm_tf.io import files, staging
from wwm_tf.serving import onnx_check, onnx_exporter

FOLDER, FILE = "onnx", "model.onnx"
_TOKENIZER_CONFIG = "tokenizer_config.json"
_COPIED = (locations.TRANSFORMERS_CONFIG_FILE, locations.VOCAB_FILE, locations.SPECIAL_TOKENS_FILE, _TOKENIZER_CONFIG)
_CODE = """import numpy as np
import onnxruntime
import tokenizers

encoded = tokenizers.Tokenizer.from_file("tokenizer.json").encode_batch([{sample}])
fields = {{"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}}
inputs = {{name: np.array([getattr(row, field) for row in encoded]) for name, field in fields.items()}}
print(onnxruntime.InferenceSession("model.onnx").run(["{output}"], inputs)[0])"""


def check_possible(description: Description, tensors: Mapping[str, np.ndarray]) -> None:
    check_installed("ONNX export", "onnx", "torch", "transformers", "onnx", "onnxscript", "onnxruntime")
    variant = next((f"transformers cannot run {variant.name}" for variant in description.variants), None)
    if cause := transformers_heads.obstacle(transformers_heads.adapted(description, tensors)[0]) or variant:
        raise UserError(f"{description.name}: has no ONNX form, because {cause}. Use --format=saved_model.")


def write(folder: str, description: Description, tensors: Mapping[str, np.ndarray]) -> str:
    """Returns a sentence on what was checked, and any that the user of the export must know."""
    file = os.path.join(folder, FILE)
    with tempfile.TemporaryDirectory(dir=folder) as bundle:
        description, loaded, length = conversion.write_bundle(bundle, description, tensors)
        head, pooling = description.settings.head, description.settings.pooling
        has_head = bool(head.transformers_task if head else loaded.fills_masks and not pooling)
        steps = {"mode": pooling.mode, "normalizes": pooling.normalizes} if pooling and not has_head else None
        run_exporter(bundle, file, has_head=has_head, pooling=steps)
        for name in _COPIED:
            shutil.copy(os.path.join(bundle, name), folder)
        _write_tokenizer(bundle, folder, description, length)
    output = onnx_check.check(file, description, loaded.tensors)
    notes = [f"The tokenizer keeps at most {length} tokens.", *(head.onnx_advice() if head else ())]
    if pooling and pooling.prompt:
        notes.append("Put the prompt of the original model before each text.")
    takes_pairs = head and (getattr(head, "takes_pairs", None) or head.bundle_script)
    code = _CODE.format(sample=f'("{SAMPLE}", "他在浙江。")' if takes_pairs else f'"{SAMPLE}"', output=output)
    model_card.write(
        folder, description, model_card.usage_of(description, not head and loaded.fills_masks), "onnx", code, notes
    )
    return " ".join(["On sample texts, ONNX Runtime computes the model's token ids and outputs.", *notes])


def run_exporter(bundle: str, file: str, **keywords: object) -> None:
    # -P keeps the script's folder off the module path, where its neighbours could hide other packages.
    command = [sys.executable, "-P", onnx_exporter.__file__, bundle, file, json.dumps(keywords)]
    if (done := subprocess.run(command, capture_output=True, text=True, errors="replace")).returncode:
        cause = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        raise UserError(f"PyTorch could not export the model ({cause}). Nothing was saved.")


def _write_tokenizer(bundle: str, folder: str, description: Description, length: int) -> None:
    """Without transformers, tokenizer.json must itself say all that tokenizer_config.json does."""
    import tokenizers

    vocabulary, rules = description.known_vocabulary, description.known_vocabulary.rules
    steps = files.read_json(os.path.join(bundle, locations.TOKENIZER_FILE))
    if files.read_json(os.path.join(bundle, _TOKENIZER_CONFIG))["split_special_tokens"]:  # "[SEP]" in a text is text.
        special = rules.special_tokens.values()
        steps["added_tokens"] = [token for token in steps["added_tokens"] if token["content"] not in special]
    for piece in () if rules.marks_second_text else steps["post_processor"]["pair"]:
        next(iter(piece.values()))["type_id"] = 0
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(steps))
    tokenizer.enable_truncation(length, direction="left" if rules.truncates_left else "right")
    tokenizer.enable_padding(pad_id=vocabulary.ids.get(rules.pad_token, 0), pad_token=rules.pad_token)
    staging.write(os.path.join(folder, locations.TOKENIZER_FILE), tokenizer.to_str())
