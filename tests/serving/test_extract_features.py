from pathlib import Path

import numpy as np
from helpers import read_json_lines, write_lines

from wwm_tf.serving import features

RUN = "extract_features"


def split(line):
    """Its tokens and layer numbers, and its values."""
    tokens = [(feature["token"], [layer["index"] for layer in feature["layers"]]) for feature in line["features"]]
    return (line["linex_index"], tokens), [[layer["values"] for layer in item["layers"]] for item in line["features"]]


def assert_same_features(path, other, tolerance):
    for (names, values), (other_names, other_values) in zip(
        *(map(split, read_json_lines(p)) for p in (path, other)), strict=True
    ):
        assert names == other_names
        np.testing.assert_allclose(values, other_values, atol=tolerance, rtol=0)


def test_the_features_are_googles(cli, reference):
    golden = reference / "golden/google"
    paths = {"input_file": golden / "features_input.txt", "init_checkpoint": golden / "pretrained"}
    cli(RUN, layers="-1,-2", output_file="out.jsonl", **paths)
    assert_same_features("out.jsonl", golden / "features.jsonl", 2e-5)


def test_each_line_gives_a_line_however_they_are_grouped(cli, tiny, monkeypatch):
    lines = ["我们吃葡萄", "", "雨" * 40, "去 ||| 唱歌"]
    flags = {"init_checkpoint": tiny.model, "input_file": write_lines("in.txt", lines)}
    assert "4 lines to a/out.jsonl.\n1 were truncated" in cli(RUN, output_file="a/out.jsonl", **flags)
    assert [len(line["features"]) for line in read_json_lines("a/out.jsonl")] == [7, 2, 32, 6]
    monkeypatch.setattr(features, "_VALUES_AT_ONCE", 1)
    write_lines("in.txt", lines, "utf-8-sig", "\r\n")
    cli(RUN, output_file="b.jsonl", **flags)
    assert_same_features("a/out.jsonl", "b.jsonl", 1e-5)


def test_mistakes_write_nothing(cli, tiny):
    flags = {"init_checkpoint": tiny.model, "input_file": write_lines("in.txt", ["葡萄"]), "output_file": "out.jsonl"}
    assert "has 2 layers" in cli.fails(RUN, layers="-3", **flags)
    assert "whole numbers" in cli.fails(RUN, layers="last", **flags)
    assert "which --input_file reads" in cli.fails(RUN, **flags | {"output_file": "./in.txt"})
    write_lines("in.txt", ["ok", "葡萄"], "gbk")
    assert "in.txt:2: not UTF-8" in cli.fails(RUN, **flags)
    assert [path.name for path in Path().iterdir()] == ["in.txt"]
