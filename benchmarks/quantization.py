"""A fine-tuned ChnSentiCorp classifier in 8 bits, on LiteRT and on ONNX Runtime, beside float32.

It needs `pip install onnx onnxruntime`, and the classifier as a PyTorch bundle.
"""

import argparse
import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import wwm_tf
from benchmarks import measure
from wwm_tf.pretraining.create.workers import available_cores

Margins = Callable[[list[str]], np.ndarray]  # By how much the second label's logit leads, for each text.

LENGTH, _POSITIONS = 256, 512


def ours(path: Path) -> Margins:
    model = wwm_tf.load(path, max_seq_length=LENGTH)
    return lambda texts: np.diff(np.log([[*item.probabilities.values()] for item in model.classify(texts)]))[:, 0]


def onnx_runtime(bundle: Path, folder: Path) -> Margins:
    """Applies ONNX Runtime's fusions for BERT, then quantises the weights with a scale for each channel."""
    import onnx
    import onnxruntime
    import torch
    import transformers
    from onnxruntime import quantization
    from onnxruntime.transformers import optimizer

    tokenize = functools.partial(transformers.AutoTokenizer.from_pretrained(bundle), truncation=True, max_length=LENGTH)
    classifier = transformers.BertForSequenceClassification.from_pretrained(bundle, attn_implementation="eager")

    class Logits(torch.nn.Sequential):
        def forward(self, ids: torch.Tensor) -> torch.Tensor:
            return self[0](input_ids=ids, attention_mask=(ids == 0)[:, None, None].float() * -1e4).logits

    exported, fused, small = (str(folder / f"{name}.onnx") for name in ("exported", "fused", "small"))
    shapes = {"input_names": ["ids"], "dynamic_axes": {"ids": {0: "batch", 1: "length"}}}
    torch.onnx.export(Logits(classifier).eval(), torch.ones(2, 8).long(), exported, dynamo=False, **shapes)
    optimizer.optimize_model(exported, "bert").save_model_to_file(fused)
    floats = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(fused, small, per_channel=True, extra_options=floats)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = available_cores()
    session = onnxruntime.InferenceSession(small, options)

    def margins(texts: list[str]) -> np.ndarray:
        rows, result = tokenize(texts)["input_ids"], np.zeros(len(texts))
        waiting = sorted(range(len(rows)), key=lambda number: -len(rows[number]))
        while waiting:
            width = len(rows[waiting[0]])
            chosen, waiting = waiting[: _POSITIONS // width], waiting[_POSITIONS // width :]
            ids = np.array([rows[number] + [0] * (width - len(rows[number])) for number in chosen])
            result[chosen] = np.diff(session.run(None, {"ids": ids})[0])[:, 0]
        return result

    return margins


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quantization", description=__doc__)
    parser.add_argument("bundle", type=Path)
    bundle = parser.parse_args().bundle
    rows = [row.split("\t") for row in (measure.reference_data() / "chnsenticorp/dev.tsv").read_text().splitlines()]
    is_second, texts = np.array([row[0] == "1" for row in rows[1:]]), [row[1] for row in rows[1:]]
    with tempfile.TemporaryDirectory() as name:
        measure.wwm_tf("export", bundle, exported := Path(name) / "exported", format="quantized")
        peer = onnx_runtime(bundle, Path(name))  # First: PyTorch's Triton crashes if loaded after TensorFlow.
        runners = {"float32": ours(bundle), "LiteRT": ours(exported), "ONNX Runtime": peer}
        measure.table("Runner", "Accuracy", "Texts that change", "Mean error of the log-odds", "Texts/s")
        found = {}
        for runner, compute in runners.items():
            started = time.perf_counter()
            found[runner] = margins = compute(texts)
            rate, exact = len(texts) / (time.perf_counter() - started), found["float32"]
            errors = (((margins > 0) != (exact > 0)).sum(), f"{np.abs(margins - exact).mean():.3f}")
            measure.row(runner, f"{((margins > 0) == is_second).mean():.2%}", *errors, f"{rate:.1f}")


if __name__ == "__main__":
    main()
