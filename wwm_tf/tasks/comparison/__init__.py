"""Trains several models, learning rates and seeds on one task, and tells which differences are real."""
