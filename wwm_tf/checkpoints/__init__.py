"""Finding, reading and writing models, in the formats of Google and of PyTorch."""
