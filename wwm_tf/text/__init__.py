"""Splits text into tokens, words and sentences. Nothing here imports TensorFlow."""
