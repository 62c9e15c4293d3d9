"""Pre-trains or evaluates a model on records. --help lists the flags."""

from wwm_tf.cli.main import main

if __name__ == "__main__":
    main("run_pretraining")
