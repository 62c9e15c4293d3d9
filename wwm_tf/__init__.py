"""Chinese BERT with whole-word masking, in TensorFlow."""

__version__ = "0.2.0"
