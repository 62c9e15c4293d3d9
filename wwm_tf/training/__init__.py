"""Devices, optimizers and the one trainer."""
