"""Masked tokens and the next sentence."""
