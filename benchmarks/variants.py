"""What MarkBERT, ChineseBERT and exBERT cost, in data creation and in a step of pre-training."""

import os
import shutil
from pathlib import Path

from benchmarks import measure

# Debian's fonts-noto-cjk, fonts-arphic-ukai and fonts-arphic-uming.
_FONTS = ("opentype/noto/NotoSansCJK-Regular.ttc", "truetype/arphic/ukai.ttc", "truetype/arphic/uming.ttc")
GLYPH_FILES = os.environ.get("WWM_TF_GLYPH_FILES", ",".join(f"/usr/share/fonts/{name}" for name in _FONTS))
STEPS, BATCH_SIZE = 8, 32


def run(corpus: Path, folder: Path) -> None:
    extended = folder / "extended.txt"
    measure.wwm_tf("extend_vocab", input_file=corpus, vocab_file=measure.MODEL, output_file=extended)
    google = measure.googles_data_script(corpus, folder / "google").seconds
    measure.table("Data creation", "Time", "Against Google's script")
    measure.row("Google's script", f"{google:.1f} s", "1x")
    for recipe in ("markbert", "markbert_pos", "chinesebert", "exbert"):
        # Like Google's, each writes ten masked copies at length 128.
        flags = {"dupe_factor": 10, "dynamic_masking": False, "max_seq_length": 128}
        vocab_file = extended if recipe == "exbert" else measure.MODEL
        seconds = _create(corpus, folder / recipe, recipe=recipe, vocab_file=vocab_file, **flags).seconds
        measure.row(f"`{recipe}`", f"{seconds:.1f} s", f"{google / seconds:.1f}x")

    # The plain model reads ChineseBERT's examples, without their pinyin.
    like_chinesebert = {"do_next_sentence": False, "short_seq_prob": 0, "single_sentence_prob": 0.1}
    _create(corpus, folder / "plain", vocab_file=measure.MODEL, **like_chinesebert)
    measure.table("Pre-training", "Real tokens/s", "Peak memory")
    cases: dict[str, tuple[str, dict[str, object]]] = {
        "BERT": ("plain", {"optimizer": "adamw"}),
        "ChineseBERT": ("chinesebert", {"recipe": "chinesebert", "phase": 1, "glyph_files": GLYPH_FILES}),
        "exBERT, base frozen": ("exbert", {"recipe": "exbert"}),
        "exBERT, all trained": ("exbert", {"recipe": "exbert", "train_extension_only": False}),
    }
    for name, (records, own_flags) in cases.items():
        model = folder / "model"
        paths = {"input_file": folder / records, "init_checkpoint": measure.MODEL, "output_dir": model}
        result = measure.wwm_tf(
            "run_pretraining", "--do_train", num_train_steps=STEPS, train_batch_size=BATCH_SIZE, **paths, **own_flags
        )
        measure.row(name, f"{measure.training_rate(model, result)[0]:.0f}", f"{result.peak_gigabytes:.1f} GB")
        shutil.rmtree(model)


def _create(corpus: Path, records: Path, **flags: object) -> measure.Measurement:
    return measure.wwm_tf("create_pretraining_data", input_file=corpus, output_file=records, **flags)
