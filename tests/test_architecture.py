"""What docs/architecture.md promises: imports point one way, and a task or a variant is one package and one line."""

import ast
import graphlib
import re
import shutil
import subprocess
import sys

import examples
import pytest
from helpers import ROOT

from wwm_tf import catalog

# A module may import only from its own entry, and from those before it.
ORDER = """errors results catalog options startup io text readers modeling checkpoints runtime training pretraining
    tasks variants serving jobs api cli __main__""".split()  # noqa: SIM905


def imports():
    """Maps each module to those that it imports, also inside functions and for type checkers."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "wwm_tf").rglob("*.py")
    }
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, path
                graph[name] |= {
                    full if (full := f"{node.module}.{a.name}") in paths else node.module for a in node.names
                }
            elif isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
    return {name: imported & paths.keys() for name, imported in graph.items()}


def test_imports_point_one_way_and_have_no_cycle():
    graph = imports()
    graphlib.TopologicalSorter(graph).prepare()
    del graph["wwm_tf"]
    assert {name.split(".")[1] for name in graph} == set(ORDER)
    for name, imported in graph.items():
        for other in imported:
            place = ORDER.index("api" if other == "wwm_tf" else other.split(".")[1])
            assert place <= ORDER.index(name.split(".")[1]), (name, other)


def test_only_its_command_and_the_types_of_keywords_import_a_task_or_a_variant():
    plugged_in = re.compile(rf"wwm_tf\.(variants\.\w+|tasks\.({'|'.join(catalog.TASKS)}))\b")
    for name, imported in imports().items():
        for package in (found[0] for other in imported if (found := plugged_in.match(other))):
            assert name.startswith((package, "wwm_tf.api", "wwm_tf.cli.commands.")), (name, package)


@pytest.mark.slow
def test_the_examples_of_a_new_task_and_a_new_variant_work(tmp_path):
    shutil.copytree(ROOT / "wwm_tf", tmp_path / "wwm_tf")
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    files = re.findall(r"^```python\n# (wwm_tf/\S+)\n(.*?)^```", page, re.M | re.S)
    assert len(files) == page.count("```python") > 0
    for name, code in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(code, "utf-8")
    table = (tmp_path / "wwm_tf/catalog.py").read_text()
    table = table.replace("TASKS = (", 'TASKS = ("rating",').replace("VARIANTS = (", 'VARIANTS = ("scaled",')
    (tmp_path / "wwm_tf/catalog.py").write_text(table)
    rows = [{"text": text, "label": 4 if label == examples.GOOD else 1} for text, label in examples.reviews(32)]
    start = {name: str(path) for name, path in examples.write_model(tmp_path / "new", embedding_scale=3).items()}
    code = f"""
import wwm_tf
from wwm_tf.cli import main

rows, settings = {rows}, dict(num_train_epochs=25, train_batch_size=8, learning_rate=0.005)
model = wwm_tf.finetune("rating", train=rows, dev=rows, test=rows, output_dir="out", **settings, **{start})
assert model.evaluate(rows)["negative_error"] > -0.1
assert "ScaledEmbeddings" in str(model._runtime.model.encoder.embeddings.steps)
model.save("bundle", "pytorch")
assert abs(wwm_tf.load("bundle").predict(rows[0]["text"]).rating - rows[0]["label"]) < 0.5
assert main.run(["run_rating", "--init_checkpoint=out", "--eval_file=out/predictions.jsonl", "--output_dir=o"]) == 0
assert wwm_tf.distill("out", train=rows, num_layers=1, output_dir="small").predict(rows[0]["text"]).rating > 3
assert main.run(["predict", "bundle", "out/predictions.jsonl"]) == main.run(["--help"]) == 0
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert '"rating": ' in result.stdout
