"""Each module has one `loss`. It takes unit vectors, [examples, texts, hidden], their batch, and the temperature."""
