"""Multiple choice picks one of the answers that come with a question."""
