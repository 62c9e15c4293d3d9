"""The names of the files in a model's folder and in a run's folder, as glob patterns. Needs no TensorFlow."""

from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.heads import head_types

RUN_FILE, STATE_FILE = locations.RUN_FILE, locations.STATE_FILE
HISTORY_FILE, PLOT_FILE = "history.tsv", "loss.png"
TRAINING_DIGESTS_FILE = "training_digests.bin"
RUNS_TABLE_FILE = "runs.txt"
RUN_FOLDER_PREFIX = "run_"  # With --num_runs, each run has a numbered folder.

# A folder that holds one of these holds a model.
EXPORTED_WEIGHTS = ("model.tflite", "saved_model.pb")
WEIGHTS = ("*.index", "*.safetensors", "*model*.bin", "*.pt", "*.pth", *EXPORTED_WEIGHTS)
_DESCRIPTION = (
    locations.SETTINGS_FILE,
    locations.GOOGLE_CONFIG_FILE,
    locations.VOCAB_FILE,
    *(name for kind in head_types() for name in kind.data_files),
)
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
