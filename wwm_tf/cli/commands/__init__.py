"""The commands. Each module has `Options`, and a function `run` that takes them."""
