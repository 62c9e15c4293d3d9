"""A quantised classifier of three layers: offline beside its teacher in transformers, and behind wwm-tf serve."""

import asyncio
import contextlib
import json
import statistics
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from pathlib import Path

import psutil

import wwm_tf
from benchmarks import measure

_CLIENTS, _ROUNDS, _LONE_TEXTS = 32, 5, 50

type Ask = Callable[[str], Awaitable[float]]  # It returns the probability of the text's label.


def run(corpus: Path, folder: Path) -> None:
    """One step of training will do, since only the speed counts."""
    data = measure.reference_data() / "chnsenticorp"
    texts = [line.partition("\t")[2] for line in (data / "dev.tsv").read_text("utf-8").splitlines()[1::3]]
    short = {"num_train_epochs": 1e-6, "train_batch_size": 1, "init_checkpoint": measure.MODEL, "max_seq_length": 256}
    measure.wwm_tf("run_classifier", train_file=data / "dev.tsv", num_layers=3, output_dir=folder / "model", **short)
    measure.wwm_tf("export", folder / "model", exported := folder / "exported", format="quantized")
    (folder / "texts.json").write_text(json.dumps([[text] for text in texts[::8]]))
    peer = measure.python(
        "-m", "benchmarks.peer_serving", "transformers", measure.MODEL, "classify", folder / "texts.json"
    )
    teacher_rate = json.loads(peer.output)[2]

    model = wwm_tf.load(exported)
    expected = [item.probability for item in model.classify(texts)]  # This call also allocates the buffers.
    rounds, wrong, memory = [], 0, []
    with _server(exported) as (port, process):
        for _ in range(_ROUNDS):  # The two take turns, because the machine's speed drifts.
            lone = statistics.median(_seconds(model.classify, text) for text in texts[:_LONE_TEXTS])
            waited, offline = asyncio.run(_lone(port, texts[:_LONE_TEXTS])), _seconds(model.classify, texts)
            started, found = time.perf_counter(), asyncio.run(_together(port, texts))
            rounds.append(
                (lone * 1000, waited * 1000, len(texts) / offline, len(texts) / (time.perf_counter() - started))
            )
            wrong += sum(first != second for first, second in zip(found, expected, strict=True))
            memory.append(f"{process.memory_info().rss / 1e6:.0f}")
    lone, waited, offline_rate, rate = map(statistics.median, zip(*rounds, strict=True))
    measure.table("Runner", "Texts/s", "A lone text", "Wrong answers", "Memory")
    measure.row("BERT-base in `transformers`", f"{teacher_rate:.1f}", "", "", "")
    offline_cell = f"{offline_rate:.1f} ({offline_rate / teacher_rate:.1f}x)"
    measure.row("Three layers, quantised", offline_cell, f"{lone:.1f} ms", "", "")
    cells = (
        f"{rate:.1f} ({rate / offline_rate:.0%} of that)",
        f"{waited:.1f} ms",
        f"{wrong} of {_ROUNDS * len(texts):,}",
    )
    measure.row(f"The same, served to {_CLIENTS} clients", *cells, f"{', '.join(memory)} MB")


def _seconds(work: Callable[..., object], given: object) -> float:
    started = time.perf_counter()
    work(given)
    return time.perf_counter() - started


@contextlib.contextmanager
def _server(model: Path) -> Iterator[tuple[int, psutil.Process]]:
    command = [sys.executable, "-m", "wwm_tf", "serve", str(model), "--port=0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stdout.readline().rpartition(":")[2]), process
        finally:
            process.terminate()


@contextlib.asynccontextmanager
async def _client(port: int) -> AsyncIterator[Ask]:
    """A bare connection, because a full HTTP client would take much of the cores that the server needs."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def ask(text: str) -> float:
        body = json.dumps({"inputs": [text]}).encode()
        writer.write(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        head = await reader.readuntil(b"\r\n\r\n")
        size = int(head.partition(b"content-length:")[2].split()[0])
        return json.loads(await reader.readexactly(size))["results"][0]["probability"]

    with contextlib.closing(writer):
        yield ask


async def _lone(port: int, texts: Sequence[str]) -> float:
    times = []
    async with _client(port) as ask:
        for text in texts:
            started = time.perf_counter()
            await ask(text)
            times.append(time.perf_counter() - started)
    return statistics.median(times)


async def _together(port: int, texts: Sequence[str]) -> list[float]:
    """Each client sends one text, and waits for its answer before it takes the next."""
    found, waiting = [0.0] * len(texts), enumerate(texts)

    async def work() -> None:
        async with _client(port) as ask:
            for number, text in waiting:
                found[number] = await ask(text)

    await asyncio.gather(*(work() for _ in range(_CLIENTS)))
    return found
