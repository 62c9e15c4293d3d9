"""The one trainer, its optimizers and its output folder."""
