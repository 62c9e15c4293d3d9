"""Finds the words of a domain in its corpus."""
