import dataclasses
import json
from pathlib import Path

import examples
import pytest
import random_models
from helpers import run_card
from huggingface_hub import ModelCard

import wwm_tf
from wwm_tf.checkpoints import conversion
from wwm_tf.checkpoints.opening import open_model
from wwm_tf.io import hub


def bundle_of(model, folder="bundle"):
    stored = open_model(model)
    conversion.to_pytorch(stored.description, stored.tensors, folder)
    return ModelCard.load(Path(folder, "README.md"))


@pytest.mark.parametrize("kind", random_models.HEADS)
def test_the_code_of_a_bundles_card_runs(cli, kind):
    card = bundle_of(random_models.write("model", kind))
    assert card.data.library_name == {"pointer": "wwm_tf", "embedder": "sentence-transformers"}.get(
        kind, "transformers"
    )
    assert run_card("bundle")


@pytest.mark.slow
def test_a_card_has_the_base_model_the_settings_and_the_scores_but_no_path_and_no_text(cli, monkeypatch, tmp_path):
    base = random_models.write(tmp_path / "base", "pretrained")
    monkeypatch.setattr(hub, "download", lambda *_, **__: base)
    rows = [{"text": text, "label": label} for text, label in examples.reviews(12)]
    keywords = {"train": rows[:8], "dev": rows[8:], "num_train_epochs": 1, "train_batch_size": 4}
    model = wwm_tf.finetune("classification", "maker/bert@v1", output_dir=tmp_path / "private", **keywords)
    accuracy = model.evaluate(rows[8:])["accuracy"]
    bundle_of("private")
    cli("export", "bundle", "exported")
    for folder in ("bundle", "exported/saved_model", "exported/quantized"):
        card = ModelCard.load(Path(folder, "README.md"))
        assert (card.data.base_model, card.data.pipeline_tag) == ("maker/bert", "text-classification")
        for fact in (f"| accuracy | {accuracy:.4g} |", "| learning_rate | 5e-05 |", "| steps | 2 |", "`好评`, `差评`"):
            assert fact in card.text
        assert not any(text in card.content for text in ("private", str(tmp_path), *(row["text"] for row in rows)))
        assert run_card(folder)

    model.encoder.weights[0].assign_add(model.encoder.weights[0])
    model.save("changed")
    assert "accuracy" not in (card := bundle_of("changed", "other")).text and card.data.base_model == "maker/bert"


def test_a_label_stays_text_and_a_users_card_stays(cli):
    description = random_models.described("classifier")
    head = dataclasses.replace(description.settings.head, labels=("a`b", "<b>\n# c"))
    model = random_models.write("model", "classifier", description.with_settings(head=head))
    assert "`` a`b ``, `<b>\\n# c`." in bundle_of(model).text
    Path("bundle/README.md").write_text("My own words.")
    assert bundle_of(model).text == "My own words."
    assert "README.md" not in json.loads(Path("bundle/wwm_tf.json").read_text())["exported"]


def test_a_cached_model_is_known_by_its_folder_and_another_programs_run_file_is_ignored(cli):
    assert (
        bundle_of(random_models.write("hub/models--maker--a-bert/snapshots/0f3", "pretrained")).data.base_model
        == "maker/a-bert"
    )
    Path(model := random_models.write("model", "classifier"), "run.json").write_text('{"status": "COMPLETED"}')
    assert bundle_of(model, "other").data.base_model is None
