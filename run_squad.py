"""Trains, evaluates or runs a reader that answers questions from a passage. --help lists the flags."""

from wwm_tf.cli.main import main

if __name__ == "__main__":
    main("run_squad")
