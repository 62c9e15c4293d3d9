"""Question answering finds the span of a passage that answers a question."""
