"""Turns a corpus into files of records."""
