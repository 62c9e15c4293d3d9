"""Times a step from export_step.py on a GPU through JAX, or times transformers. Needs no wwm_tf or TensorFlow."""

import argparse
import gzip
import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

UNTIMED_STEPS, TIMED_STEPS = 3, 10


def ours(folder: Path) -> dict[str, Any]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    import jax.extend

    jax.config.update("jax_enable_x64", True)  # For the step count.
    facts, batch = json.loads((folder / "step.json").read_text()), dict(np.load(folder / "batch.npz"))
    program = gzip.decompress((folder / "step.mlir.gz").read_bytes()).decode()
    signature = program.partition("func.func @main(")[2].partition("->")[0]
    shapes = [[int(size) for size in sizes.split("x")[:-1]] for sizes in re.findall(r"tensor<(\w+)>", signature)]
    values = [batch.get(name, _initial(name, shape)) for name, shape in zip(facts["arguments"], shapes, strict=True)]
    started = time.perf_counter()
    device = jax.devices()[0]
    step = jax.extend.backend.get_backend().compile_and_load(program, [device])
    compile_seconds = time.perf_counter() - started
    arguments = [jax.device_put(value, device) for value in values]
    totals = [0.0]

    def run() -> float:
        results = step.execute_sharded(arguments).disassemble_into_single_device_arrays()
        arguments[len(batch) :] = [result[0] for result in results]
        totals.append(float(np.asarray(arguments[-1])[0]))  # The step adds its loss to a running total.
        return totals[-1] - totals[-2]

    result = _timed(run, int(batch["input_mask"].sum()))
    result |= {"compile_seconds": compile_seconds, "gigabytes": device.memory_stats()["peak_bytes_in_use"] / 1e9}
    return result | {name: facts[name] for name in ("rows_per_micro_batch", "estimated_gigabytes")}


def hugging_face(folder: Path, batch_file: Path) -> dict[str, Any]:
    """Runs under autocast to bfloat16, with the default attention, fused AdamW, and the whole batch at once."""
    import torch
    import transformers

    batch = {name: torch.tensor(array, device="cuda").long() for name, array in np.load(batch_file).items()}
    has_pairs = bool(batch["segment_ids"].any())
    config = transformers.BertConfig(**json.loads((folder / "step.json").read_text())["config"])
    model = (transformers.BertForPreTraining if has_pairs else transformers.BertForMaskedLM)(config).cuda().train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    labels = batch["masked_lm_ids"].where(batch["masked_lm_weights"] > 0, -100)
    inputs = {
        "input_ids": batch["input_ids"],
        "attention_mask": batch["input_mask"],
        "token_type_ids": batch["segment_ids"],
        "labels": torch.full_like(batch["input_ids"], -100).scatter(1, batch["masked_lm_positions"], labels),
    } | ({"next_sentence_label": batch["next_sentence_labels"][:, 0]} if has_pairs else {})

    def run() -> float:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(**inputs).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return _timed(run, int(batch["input_mask"].sum())) | {"gigabytes": torch.cuda.max_memory_allocated() / 1e9}


def _initial(name: str, shape: list[int]) -> np.ndarray:
    if len(shape) == 2 and not name.endswith(("_m", "_v")):
        return np.random.default_rng(0).standard_normal(shape, np.float32) * np.float32(0.02)
    return np.full(shape, name.endswith("gamma"), np.int64 if name == "global_step" else np.float32)


def _timed(step: Callable[[], float], tokens: int) -> dict[str, Any]:
    losses = [step() for _ in range(UNTIMED_STEPS)]
    started = time.perf_counter()
    losses += [step() for _ in range(TIMED_STEPS)]
    seconds = (time.perf_counter() - started) / TIMED_STEPS
    return {"tokens_per_second": round(tokens / seconds), "step_seconds": seconds, "losses": [losses[0], losses[-1]]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--transformers", type=Path, metavar="BATCH", help="time it instead, on an unpacked batch.npz")
    given = parser.parse_args()
    result = hugging_face(given.folder, given.transformers) if given.transformers else ours(given.folder)
    print(
        json.dumps({"step": given.folder.name, "trainer": "transformers" if given.transformers else "wwm_tf"} | result)
    )


if __name__ == "__main__":
    main()
