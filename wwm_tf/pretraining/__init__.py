"""Pre-training: from text to records, from records to masked batches, and the objective."""
