"""Devices, encoded examples, micro-batches and batched prediction."""
