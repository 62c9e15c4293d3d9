"""Trains, evaluates or runs a classifier of texts or pairs. --help lists the flags."""

from wwm_tf.cli.main import main

if __name__ == "__main__":
    main("run_classifier")
