"""What each lexicon encoder adds to a step of BERT-base, and what batching gains for the Lattice LSTM."""

import shutil
from pathlib import Path

from benchmarks import measure
from wwm_tf.modeling.head_configs import LEXICON_ENCODERS

SENTENCES = 3821  # In Resume's training file.


def run(corpus: Path, folder: Path) -> None:
    def rate(steps: int, batch_size: int, **flags: object) -> float:
        """The seed is the same, so runs of one batch size see the same sentences."""
        model, file = folder / "model", measure.reference_data() / "resume_ner/train.char.bmes"
        length = {"train_batch_size": batch_size, "num_train_epochs": steps * batch_size / SENTENCES}
        result = measure.wwm_tf("run_ner", train_file=file, output_dir=model, **length, **flags)
        tokens_a_second, _ = measure.training_rate(model, result)
        shutil.rmtree(model)
        return tokens_a_second

    measure.table("Lattice LSTM", "Tokens/s")
    for batch_size, steps in ((1, 400), (32, 60)):
        measure.row(f"Batch {batch_size}", f"{rate(steps, batch_size, lexicon_encoder='lattice'):,.0f}")
    measure.table("Over BERT-base", "Tokens/s", "A step takes")
    plain = rate(16, 16, init_checkpoint=measure.MODEL)
    measure.row("CRF alone", f"{plain:.0f}", "1.00x")
    for encoder in LEXICON_ENCODERS:
        own = rate(16, 16, init_checkpoint=measure.MODEL, lexicon_encoder=encoder)
        measure.row(f"`{encoder}`", f"{own:.0f}", f"{plain / own:.2f}x")
