"""Encoders that join the states of characters with the words of a lexicon that match there."""
