"""The names of the files in a model's folder and in a run's folder, as glob patterns."""

from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.heads import data_files

RUN_FILE, STATE_FILE = locations.RUN_FILE, locations.STATE_FILE
HISTORY_FILE, PLOT_FILE = "history.tsv", "loss.png"
TRAINING_DIGESTS_FILE = locations.DIGESTS_FILE
RUNS_TABLE_FILE = "runs.txt"
RUN_FOLDER_PREFIX = "run_"  # With --num_runs, each run has a numbered folder.
PRETRAINING_RESULTS = ("eval_results.txt",)

# A folder that holds one of these holds a model.
EXPORTED_WEIGHTS = ("model.tflite", "saved_model.pb", "model.onnx")
WEIGHTS = ("*.index", "*.safetensors", "*model*.bin", "*.pt", "*.pth", *EXPORTED_WEIGHTS)
_DESCRIPTION = (locations.SETTINGS_FILE, locations.GOOGLE_CONFIG_FILE, locations.VOCAB_FILE)
_RUN_STATE = (RUN_FILE, TRAINING_DIGESTS_FILE, STATE_FILE)


def model_files() -> list[str]:
    """Returns every file that a loader, here or in transformers, may take for a part of the model in its folder."""
    return [
        *(*WEIGHTS, *_DESCRIPTION, *_RUN_STATE, *data_files(), "*.meta", "*.data-*-of-*", "*.index.json"),
        *("*config*.json", *locations.TOKENIZER_SETTINGS, locations.SPECIAL_TOKENS_FILE, locations.MODULES_FILE),
        *("fingerprint.pb", "config/*.json", "config/*.npy", "[0-9]_*/config.json"),
    ]


def written_by_training() -> list[str]:
    checkpoints = [f"model.ckpt-*.{ending}" for ending in ("index", "meta", "data-*")]
    return [*_DESCRIPTION, *_RUN_STATE, *data_files(), HISTORY_FILE, PLOT_FILE, *checkpoints]
