"""Trains a small student to compute what a fine-tuned teacher does, for any task."""
