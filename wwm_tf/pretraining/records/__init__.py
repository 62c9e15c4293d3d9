"""Finds files of records, and reads them as batches."""
