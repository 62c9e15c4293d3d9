"""Vocabulary, tokens, words and sentences. Nothing here imports TensorFlow."""
