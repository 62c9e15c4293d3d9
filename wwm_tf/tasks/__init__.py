"""What a model is trained to do: its inputs, loss and metrics."""
