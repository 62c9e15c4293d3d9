"""The HTTP server, on a loopback port of this process, and once as the real command."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import http.client
import json
import os
import signal
import subprocess
import sys
import threading
import time

import examples
import numpy as np
import openai
import pytest
import random_models
import uvicorn
from helpers import read_json_lines, write_lines

import wwm_tf
from wwm_tf.errors import UserError
from wwm_tf.serving.json_methods import JsonMethod
from wwm_tf.serving.options import PredictionOptions
from wwm_tf.serving.server import KEY_VARIABLE, admission, bodies, listening
from wwm_tf.serving.server.app import application
from wwm_tf.serving.server.batching import Batcher

TEXTS = [text for text, _ in examples.reviews(64)]


def call(port, body=None, path="/predict", **headers):
    """Returns the status and the JSON of the answer."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        content = json.dumps(body).encode() if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, content, headers)
        return (answer := connection.getresponse()).status, json.load(answer)


@contextlib.contextmanager
def served(folder, key="", task=None, **changes):
    method = JsonMethod.of(model := wwm_tf.load(folder), PredictionOptions(model=folder, task=task))
    listening._warm_up(model, method)
    app = application(model, dataclasses.replace(method, **changes), key)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
    with listening._bound("127.0.0.1", 0) as listener:
        listener.listen()
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return random_models.write(tmp_path_factory.mktemp("served") / "model", "classifier")


@pytest.fixture(scope="module")
def port(classifier):
    with served(classifier) as number:
        yield number


def rounded(value):
    return json.loads(json.dumps(value), parse_float=lambda text: pytest.approx(float(text), abs=1e-5))


@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("classifier", ["很好吃", {"id": 10**22 + 1, "text": "难吃\ud800"}, " "]),
        ("regressor", [{"sentence1": "好吃", "sentence2": "难吃"}]),
        ("tagger", ["小林住杭州" * 20]),
        ("reader", [{"question": "哪里？", "context": "小林住杭州"}]),
        ("chooser", [{"question": "哪里？", "choices": ["杭州", "苏州"], "context": "小林住杭州"}]),
    ],
)
@pytest.mark.slow
def test_the_results_are_those_of_predict(cli, kind, inputs):
    folder = random_models.write("model", kind)
    write_lines("in.jsonl", (json.dumps({"text": item} if isinstance(item, str) else item) for item in inputs))
    cli("predict", folder, "in.jsonl", output_file="out.jsonl")
    with served(folder) as port:
        assert call(port, {"inputs": inputs}) == (200, {"results": rounded(read_json_lines("out.jsonl"))})
        if kind == "chooser":
            assert call(port, {"inputs": [{"context": "好" * 11_000, "choices": [*map(str, range(500))]}]})[0] == 413
        if kind not in ("classifier", "tagger"):
            status, answer = call(port, {"inputs": ["好吃"]})
            assert status == 400 and "Each input is an object with" in answer["error"]["message"]


def test_many_clients_each_get_their_own_answer(classifier, port):
    expected = [result.probabilities[examples.GOOD] for result in wwm_tf.load(classifier).classify(TEXTS)]
    with concurrent.futures.ThreadPoolExecutor(32) as clients:
        answers = list(clients.map(lambda text: call(port, {"inputs": [text]})[1]["results"], TEXTS * 4))
    assert [result["text"] for (result,) in answers] == TEXTS * 4
    assert [result["probabilities"][examples.GOOD] for (result,) in answers] == pytest.approx(expected * 4, abs=1e-5)
    assert [result["text"] for result in call(port, {"inputs": TEXTS * 9})[1]["results"]] == TEXTS * 9


def test_waiting_requests_share_a_batch_and_a_bad_one_fails_alone():
    sizes = []

    def doubled(numbers):
        sizes.append(len(numbers))
        if 13 in numbers or 14 in numbers:
            raise UserError("unlucky") if 13 in numbers else KeyError
        return [2 * number for number in numbers]

    async def together(requests):
        batcher = Batcher()
        return await asyncio.gather(*(batcher.run(doubled, inputs, abs) for inputs in requests), return_exceptions=True)

    assert asyncio.run(together([[1], [2, 3], [], [4]])) == [[2], [4, 6], [], [8]] and sizes == [4]
    sizes.clear()  # A number stands for a text of that length. The short request does not wait for all the long one.
    assert asyncio.run(together([[20_000] * 2 + [5], [1], [2]]))[1] == [2] and sizes == [1, 2, 1, 1]
    first, unlucky, broken, last = asyncio.run(together([[1], [2, 13], [14], [3]]))
    assert (first, last, type(unlucky), type(broken)) == ([2], [6], UserError, KeyError)


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"{", 400, "not valid JSON"),
        ('{"inputs": ["好"]}'.encode("gbk"), 400, "not UTF-8"),
        (b'{"inputs": [{"text": "a", "b": %b}]}' % (b"[" * 600 + b"1" + b"]" * 600), 400, "nested too deeply"),
        ({"inputs": [{"text": "好", f"key{number}": 1} for number in range(100)]}, 413, "100 different keys"),
        (b"[" * 100_000, 400, "not valid JSON"),
        (["好"], 400, "must be a JSON object"),
        ({"text": "好"}, 400, '"inputs": Field required'),
        ({"inputs": "好"}, 400, "valid list"),
        ({"inputs": [1]}, 400, "Each is a text, or an object"),
        ({"inputs": ["好"], "top_k": 1}, 400, '"top_k"'),
        ({"inputs": [{}]}, 400, 'an object with "text"'),
        ({"inputs": ["好", {"title": "好"}]}, 400, 'row 2: has no "text"'),
        ({"inputs": [{"text": "好", "text_b": "难"}]}, 400, "takes one text"),
        ({"inputs": ["好"] * (bodies.MAX_INPUTS + 1)}, 413, "limit of 2,048"),
        ({"inputs": [{"text": ["好" * 60_000] * 2}]}, 413, "100,000 characters"),
    ],
    ids=range(15),
)
def test_bad_input_is_refused_with_its_cause(port, body, status, message):
    found, answer = call(port, body)
    assert found == status and message in answer["error"]["message"]


def test_a_body_may_be_empty_of_inputs_or_saved_with_a_bom(port):
    assert call(port, {"inputs": []}) == (200, {"results": []})
    assert call(port, '{"inputs":\r\n["好"]}'.encode("utf-8-sig")) == call(port, {"inputs": ["好"]})


def test_a_large_body_is_refused_before_it_is_read(port, monkeypatch):
    assert call(port, b"{", **{"Content-Length": str(admission.MAX_BODY_BYTES + 1)})[0] == 413
    monkeypatch.setattr(admission, "MAX_BODY_BYTES", 10)
    chunks = b"8\r\n12345678\r\n" * 2 + b"0\r\n\r\n"
    assert call(port, chunks, **{"Transfer-Encoding": "chunked"})[0] == 413


def test_a_full_queue_is_refused_until_it_drains_and_a_failure_logs_no_text(classifier, monkeypatch, caplog):
    entered, released = threading.Event(), threading.Event()

    def failing(texts):
        entered.set()
        released.wait(60)
        raise ValueError(texts[0])

    monkeypatch.setattr(admission, "MAX_REQUESTS", 1)
    with served(classifier, compute=failing) as port, concurrent.futures.ThreadPoolExecutor() as clients:
        first = clients.submit(call, port, {"inputs": ["机密"]})
        entered.wait(60)
        statuses = [call(port, {"inputs": []})[0], call(port, path="/health")[0]]
        released.set()
        assert [*statuses, first.result()[0], call(port, {"inputs": []})[0]] == [429, 200, 500, 200]
    assert "ValueError" in caplog.text and "机密" not in caplog.text


def test_openais_client_gets_embeddings_with_the_key(classifier):
    expected = wwm_tf.load(classifier).embed(TEXTS[:3], normalize=True)
    with served(classifier, key="secret") as port:
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="secret", max_retries=0)
        for keywords in ({}, {"encoding_format": "float", "dimensions": 32}):
            answer = client.embeddings.create(model="any", input=TEXTS[:3], **keywords)
            np.testing.assert_allclose([item.embedding for item in answer.data], expected, atol=1e-5)
        assert answer.usage.total_tokens == len("".join(TEXTS[:3]))
        for keywords in ({"input": [[1, 2]]}, {"input": ""}, {"input": "好", "dimensions": 8}):
            with pytest.raises(openai.BadRequestError):
                client.embeddings.create(model="any", **keywords)
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").embeddings.create(model="any", input="好")
        assert [call(port, {"inputs": []})[0], call(port, path="/health")[0]] == [401, 200]


def test_it_describes_itself_and_answers_only_to_its_own_name(port):
    paths = call(port, path="/openapi.json")[1]["paths"]
    assert paths.keys() == {"/predict", "/v1/embeddings", "/health"}
    assert paths["/predict"]["post"]["requestBody"]["content"]["application/json"]["schema"]["required"] == ["inputs"]
    assert [call(port, {"inputs": []}, Host=name)[0] for name in ("localhost:1", "[::1]", "a.example")] == [
        200,
        200,
        403,
    ]


def test_another_address_needs_a_key_and_a_used_port_is_named(cli, classifier, port, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    assert "already in use" in cli.fails("serve", classifier, port=port)
    monkeypatch.setattr(listening, "_bound", pytest.fail)
    assert KEY_VARIABLE in cli.fails("serve", classifier, host="0.0.0.0")


@pytest.mark.slow
def test_the_command_finishes_an_accepted_request_after_sigterm(classifier):
    command = [sys.executable, "-m", "wwm_tf", "serve", classifier, "--port=0"]
    environment = os.environ | {KEY_VARIABLE: ""}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
    ) as server:
        try:
            line = server.stdout.readline()
            assert line.startswith("Serving classify at http://127.0.0.1:")
            port, body = int(line.rpartition(":")[2]), json.dumps({"inputs": TEXTS}).encode()
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            connection.request("POST", "/predict?text=secret", body[:9], {"Content-Length": str(len(body))})
            assert call(port, path="/health")[0] == 200  # By now, the first request has been accepted.
            server.send_signal(signal.SIGTERM)
            with pytest.raises(ConnectionError):
                for _ in range(600):
                    call(port, path="/health")
                    time.sleep(0.1)
            connection.send(body[9:])
            assert len(json.load(connection.getresponse())["results"]) == len(TEXTS)
            assert (server.communicate(timeout=60)[0], server.returncode) == ("", 0)
        finally:
            server.kill()
