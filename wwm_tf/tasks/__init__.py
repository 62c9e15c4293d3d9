"""The fine-tuning tasks. Each package owns its inputs, loss, decoding and metrics."""
