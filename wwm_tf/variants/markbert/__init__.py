"""MarkBERT (Li et al. 2022): a marker token follows each word."""
