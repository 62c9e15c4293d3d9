"""Two processes on this machine, joined over the loopback address."""

import contextlib
import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest
from helpers import assert_same_tensors, read_checkpoint
from processes import finish, start, wait_until
from replicas import assert_same_run, on_one_device


@pytest.fixture
def start_workers():
    started = []

    def start_workers(command, arguments_of):
        with contextlib.ExitStack() as sockets:
            ports = [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2)]
        cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            started.append(start(command, *arguments_of(index), environment={"TF_CONFIG": config}))
        return started[-2:]

    yield start_workers
    for process in started:
        process.kill()


def run_on_workers(start_workers, lines_of):
    """Starts a pair of workers that run several commands, which is much quicker than a pair for each."""
    for index in range(2):
        Path(f"{index}.json").write_text(json.dumps(lines_of(index)))
    return start_workers("tests/run_several", lambda index: [f"{index}.json"])


@pytest.mark.slow
def test_two_workers_give_one_devices_weights_and_only_the_chief_writes(cli, runs, start_workers, tmp_path_factory):
    workers = run_on_workers(
        start_workers, lambda index: [[*line, f"--output_dir=out{index}/{kind}"] for kind, line in runs.items()]
    )
    alone = {kind: on_one_device(tmp_path_factory, runs, kind) for kind in runs}
    for status, output, errors in map(finish, workers):
        assert (status, errors, output.splitlines()[-1]) == (0, "", str([0] * len(runs)))
        assert output.count("2 CPU replicas of 2 workers") == len(runs) + 1  # The student's table names them too.
    for kind in runs:
        assert_same_run(f"out0/{kind}", alone[kind])
    assert not os.path.exists("out1")


@pytest.mark.slow
def test_workers_stop_together_resume_from_the_chiefs_folder_and_are_refused_if_they_differ(cli, runs, start_workers):
    def line(name, steps):
        training = [
            argument for argument in runs["pretraining"] if not argument.startswith(("--do_eval", "--max_eval"))
        ]
        flags = ["--distribution_strategy=multi_worker_mirrored", "--learning_rate=0.001", "--num_warmup_steps=1000"]
        return [*training, *flags, f"--num_train_steps={steps}", f"--output_dir=out{name}"]

    workers = start_workers("run_pretraining", lambda index: line(index, 10**6)[1:])
    wait_until(lambda: list(Path("out0").glob("events.out.*")), workers[0])
    workers[1].send_signal(signal.SIGTERM)
    results = list(map(finish, workers))
    assert [(status, errors) for status, _, errors in results] == [(130, "error: Interrupted.\n")] * 2
    steps = int(re.search(r"Saved step (\d+)", results[0][1])[1]) + 2
    assert steps < 1000  # It is still in warm-up, where the rate does not depend on the number of steps.

    workers = run_on_workers(
        start_workers, lambda index: [line(index, steps), [*line("new", 1), f"--random_seed={index}"]]
    )
    cli(*line("alone", steps), distribution_strategy="one_device")
    for status, output, errors in map(finish, workers):
        assert (status, output.splitlines()[-1]) == (0, "[0, 1]")
        assert errors.startswith("error: The workers differ") and errors.count("\n") == 1
    assert_same_tensors(*(read_checkpoint(f"out{name}/model.ckpt-{steps}") for name in (0, "alone")), 1e-5)
