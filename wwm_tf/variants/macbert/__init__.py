"""MacBERT (Cui et al. 2020): masked words are replaced by similar words, and pairs are told by their order."""
