"""Classification gives one label to a text, or to a pair of texts."""
