"""Two processes on this machine, joined over the loopback address."""

import contextlib
import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest
from helpers import assert_same_tensors, read_checkpoint, read_results, without_idle_biases
from processes import finish, start, wait_until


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


def test_two_workers_give_one_devices_weights_and_only_the_chief_writes(cli, runs, start_workers):
    for index, folder in enumerate(["chief", "other"]):
        lines = [[*line, f"--output_dir={folder}/{kind}"] for kind, line in runs.items()]
        Path(f"{index}.json").write_text(json.dumps(lines))
    workers = start_workers("tests/run_several", lambda index: [f"{index}.json"])
    for kind, line in runs.items():
        cli(*line, output_dir=f"one/{kind}")
    for status, output, errors in map(finish, workers):
        assert (status, errors) == (0, "")
        assert output.count("2 CPU replicas of 2 workers") == len(runs)
    for kind in runs:
        ours, alone = (read_checkpoint(f"{folder}/{kind}/model.ckpt-3") for folder in ("chief", "one"))
        assert_same_tensors(without_idle_biases(ours), without_idle_biases(alone), 1e-5)
        assert read_results(f"chief/{kind}") == pytest.approx(read_results(f"one/{kind}"), abs=1e-5)
    assert not os.path.exists("other")


def test_a_signal_to_one_worker_saves_and_stops_both_and_they_resume_from_the_chiefs_folder(cli, runs, start_workers):
    def arguments(steps):
        flags = [*runs["pretraining"][1:], "--distribution_strategy=multi_worker_mirrored", "--learning_rate=0.001"]
        return lambda index: [
            *flags,
            f"--num_train_steps={steps}",
            "--num_warmup_steps=1000",
            f"--output_dir=out{index}",
        ]

    workers = start_workers("run_pretraining", arguments(10**6))
    wait_until(lambda: list(Path("out0").glob("events.out.*")), workers[0])
    workers[1].send_signal(signal.SIGTERM)
    results = list(map(finish, workers))
    assert [(status, errors) for status, _, errors in results] == [(130, "error: Interrupted.\n")] * 2
    step = int(re.search(r"Saved step (\d+)", results[0][1])[1])
    assert step < 998  # Still in warm-up, where the rate does not depend on the number of steps.
    workers = start_workers("run_pretraining", arguments(step + 2))
    cli("run_pretraining", *arguments(step + 2)("alone"), distribution_strategy="one_device")
    assert [finish(worker)[::2] for worker in workers] == [(0, "")] * 2
    assert_same_tensors(*(read_checkpoint(f"out{name}/model.ckpt-{step + 2}") for name in (0, "alone")), 1e-5)


def test_workers_that_differ_are_refused(runs, start_workers, tmp_path):
    line = [*runs["pretraining"][1:], f"--output_dir={tmp_path}/out"]
    for status, _, errors in map(
        finish, start_workers("run_pretraining", lambda index: [*line, f"--random_seed={index}"])
    ):
        assert status == 1 and errors.startswith("error: The workers differ") and errors.count("\n") == 1
