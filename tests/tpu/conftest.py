"""These tests run on the real tensorflow-tpu wheel, without libtpu and without a network: see make test-tpu."""

import importlib.metadata
import socket

import pytest


def pytest_sessionstart():
    importlib.metadata.version("tensorflow-tpu")
    if [name for _, name in socket.if_nameindex() if name != "lo" and _is_up(name)]:
        pytest.exit("The TPU build must be tested without a network. Run make test-tpu.", 1)


def _is_up(interface):
    with open("/proc/self/net/route") as routes:
        return any(line.split()[0] == interface for line in routes)
