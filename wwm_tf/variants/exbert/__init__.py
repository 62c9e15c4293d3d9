"""exBERT (Tai et al. 2020): a domain's vocabulary, and a small extension module beside each layer."""
