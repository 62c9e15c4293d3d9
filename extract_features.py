"""Writes the hidden states of each token of each line of a file. --help lists the flags."""

from wwm_tf.cli.main import main

if __name__ == "__main__":
    main("extract_features")
