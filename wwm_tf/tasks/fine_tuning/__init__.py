"""The options, training and scoring that all fine-tuning tasks share."""
