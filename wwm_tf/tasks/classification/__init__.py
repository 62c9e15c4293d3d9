"""Classification gives one label, several labels or a score to a text, or to a pair of texts."""
