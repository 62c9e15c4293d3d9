"""The trainer, its optimizers and its output folder."""
