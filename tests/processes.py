"""Starts the commands as users do."""

import os
import resource
import signal
import subprocess
import sys
import time

import psutil
from helpers import ROOT


def start(command, *arguments, environment=(), max_file_bytes=None):
    script = ROOT / f"{command}.py"
    program = [script] if script.exists() else ["-m", "wwm_tf", command]
    clean = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    process = subprocess.Popen(
        [sys.executable, *map(str, [*program, *arguments])],
        env=clean | dict(environment),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job would ignore it.
    )
    if max_file_bytes:  # Writing past it fails as it does on a full disk.
        psutil.Process(process.pid).rlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    return process


def finish(process):
    output, errors = process.communicate(timeout=300)
    return process.returncode, output, errors


def wait_until(condition, process, pause=0.02):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(pause)
