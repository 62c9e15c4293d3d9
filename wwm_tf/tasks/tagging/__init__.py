"""Tagging finds named entities, by giving each character a tag."""
