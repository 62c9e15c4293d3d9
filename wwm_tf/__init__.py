"""Chinese BERT with whole-word masking, in TensorFlow."""

__version__ = "0.1.0"
