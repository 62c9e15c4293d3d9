"""Writes a model as a folder that PyTorch and transformers load. --help lists the flags."""

from wwm_tf.cli.main import main

if __name__ == "__main__":
    main("convert_to_pytorch")
