"""From corpus files to records, and from records to masked batches."""
