"""Sentence embeddings: one vector for each text, so that similar texts have a high cosine."""
