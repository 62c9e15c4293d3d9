"""The names of the files in a model's folder and in a run's folder, as glob patterns. Needs no TensorFlow."""

from wwm_tf.checkpoints import locations

RUN_FILE, STATE_FILE = locations.RUN_FILE, locations.STATE_FILE
HISTORY_FILE, PLOT_FILE = "history.tsv", "loss.png"
TRAINING_DIGESTS_FILE = "training_digests.bin"
RUNS_TABLE_FILE = "runs.txt"
RUN_FOLDER_PREFIX = "run_"  # With --num_runs, each run has a numbered folder.

# A folder that holds one of these holds a model.
EXPORTED_WEIGHTS = ("model.tflite", "saved_model.pb")
WEIGHTS = ("*.index", "*.safetensors", "*model*.bin", "*.pt", "*.pth", *EXPORTED_WEIGHTS)
_DESCRIPTION = (locations.SETTINGS_FILE, locations.GOOGLE_CONFIG_FILE, locations.VOCAB_FILE, *locations.LEXICON_FILES)
# Every file that a loader, here or in transformers, may take for a part of the model in that folder.
MODEL_FILES = (
    *WEIGHTS,
    *_DESCRIPTION,
    *(RUN_FILE, TRAINING_DIGESTS_FILE, STATE_FILE, "*.meta", "*.data-*-of-*", "*.index.json"),
    *("*config*.json", *locations.TOKENIZER_SETTINGS, locations.SPECIAL_TOKENS_FILE, locations.MODULES_FILE),
    *("fingerprint.pb", "config/*.json", "config/*.npy", "[0-9]_*/config.json"),
)

WRITTEN_BY_TRAINING = (
    *_DESCRIPTION,
    *(RUN_FILE, TRAINING_DIGESTS_FILE, STATE_FILE, HISTORY_FILE, PLOT_FILE),
    *(f"model.ckpt-*.{ending}" for ending in ("index", "meta", "data-*")),
)
PRETRAINING_RESULTS = ("eval_results.txt",)
_PREDICTIONS = {
    "classifier": ("predictions.jsonl", "test_results.tsv"),
    "reader": ("predictions.json", "nbest_predictions.json", "null_odds.json", "result.json"),
    "tagger": ("predictions.jsonl",),
}


def fine_tuning_results(head_kind: str, split: str) -> tuple[str, ...]:
    """Returns the names of the files that a model with this kind of head writes for "eval" or "predict"."""
    scores = (f"{split}_results.txt", f"{split}_report.txt")
    return (*scores, *_PREDICTIONS[head_kind]) if split == "predict" else scores
