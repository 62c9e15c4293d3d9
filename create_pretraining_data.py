"""Turns Chinese text into TFRecords with whole-word masks. --help lists the flags."""

from wwm_tf.cli.main import main

if __name__ == "__main__":
    main("create_pretraining_data")
