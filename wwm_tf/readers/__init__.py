"""Reads users' files: tables, corpora and word lists."""
