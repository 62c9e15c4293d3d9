"""Trains, evaluates or runs a tagger of named entities. --help lists the flags."""

from wwm_tf.cli.main import main

if __name__ == "__main__":
    main("run_ner")
