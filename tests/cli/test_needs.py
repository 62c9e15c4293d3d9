"""A flag that would have no effect is an error, and the command lines that people do write still work."""

import os
from pathlib import Path

import pytest

from wwm_tf import catalog
from wwm_tf.cli import flags
from wwm_tf.cli.dispatch import command_named
from wwm_tf.errors import FlagError
from wwm_tf.variants.markbert.markers import Markers
from wwm_tf.variants.markbert.variant import MarkBert

CREATE = "create_pretraining_data --input_file=a --output_file=b --vocab_file=c"
EVALUATE = "run_pretraining --do_eval --eval_file=a --output_dir=o"
PRETRAIN = "run_pretraining --do_train --input_file=a --output_dir=o"
PREDICT = "run_classifier --do_predict --predict_file=a --output_dir=o"
TRAIN = "run_classifier --do_train --train_file=a --output_dir=o"
TRAINING_FLAGS = "--train_file=t --learning_rate=3e-5 --num_train_epochs=2.0 --train_batch_size=24"


def parse(line):
    command, *arguments = line.split()
    return flags.parse(catalog.with_variants(command_named(command).Options), arguments)


@pytest.mark.parametrize(
    ("line", "idle", "cure"),
    [
        (CREATE, "--eval_fraction=0.01", "--eval_output_file=e"),
        (CREATE, "--unmarked_prob=0.3", "--markers=plain"),
        (CREATE, "--replaced_word_prob=0.1", "--recipe=markbert"),
        (CREATE, "--confusions=sound", "--recipe=markbert"),
        (f"{CREATE} --markers=pos --confusions=sound", "--synonyms_file=s", "--confusions=both"),
        (f"{CREATE} --markers=pos --confusions=none", "--sound_alikes_file=s", "--confusions=sound"),
        (CREATE, "--word_list_encoding=gbk", "--markers=plain --synonyms_file=s"),
        (CREATE, "--ltp_model=folder", "--segmenter=ltp"),
        (f"{CREATE} --recipe=exbert", "--segmenter=whitespace", "--whole_word_prob=1"),
        (f"{CREATE} --nodo_whole_word_mask", "--whole_word_prob=0.5", "--do_whole_word_mask"),
        (CREATE, "--single_sentence_prob=0.5", "--nodo_next_sentence"),
        (f"{CREATE} --input_layout=lines", "--text_field=body", "--input_layout=auto"),
        (EVALUATE, "--num_train_steps=5", "--do_train --input_file=b"),
        (EVALUATE, "--input_file=b", "--do_train"),
        (EVALUATE, "--recipe=bert_wwm", "--do_train --input_file=b"),
        (f"{EVALUATE} --do_train=false", "--dry_run", "--do_train --input_file=b"),
        (PRETRAIN, "--max_eval_steps=5", "--eval_file=e"),
        (PRETRAIN, "--tpu_name=t", "--use_tpu"),
        (f"{PRETRAIN} --use_tpu --tpu_name=t", "--master=m", "--tpu_name="),
        (PRETRAIN, "--glyph_files=a,b,c", "--recipe=chinesebert"),
        (PREDICT, "--train_file=t", "--do_train"),
        (PREDICT, "--eval_file=e", "--do_eval"),
        (PREDICT, "--data_dir=d", "--do_eval"),
        (PREDICT, "--num_runs=3", "--do_train --data_dir=d"),
        (f"{PREDICT} --predict_encoding=big5", "--input_encoding=gbk", "--predict_encoding="),
        (TRAIN, "--predict_file=p", "--do_predict"),
        (TRAIN, "--eval_encoding=gbk", "--eval_file=e"),
        (TRAIN, "--predict_batch_size=4", "--do_predict --data_dir=d"),
    ],
)
def test_a_flag_that_would_do_nothing_is_an_error(cli, line, idle, cure):
    assert f"{idle.partition('=')[0]} needs" in cli.fails(*line.split(), idle)
    assert not os.listdir()
    parse(f"{line} {idle} {cure}")


def test_marked_words_do_not_switch_markers_on(cli):
    Path("words.txt").write_text("杭州\n", encoding="utf-8")
    settings = parse(f"{TRAIN} --marked_words_file=words.txt")
    with pytest.raises(FlagError, match="--marked_words_file needs markers"):
        MarkBert().with_options(settings, "model")
    assert MarkBert(Markers("pos")).with_options(settings, "model").markers == Markers("pos", words=("杭州",))


def test_googles_habits_still_work(cli):
    squad = f"run_squad --do_predict=True --predict_file=p --output_dir=o {TRAINING_FLAGS} --doc_stride=128"
    assert parse(f"{squad} --do_train=False").actions == ["predict"]
    assert parse(f"{squad} --do_train=True --use_tpu=False --tpu_name=t --num_tpu_cores=8").tpu_address is None
    assert parse(f"{TRAIN} --do_predict=false --predict_file=p --do_eval=false --eval_batch_size=8").actions == [
        "train"
    ]
    assert parse("extract_features --input_file=a --output_file=b --init_checkpoint=c --use_one_hot_embeddings")
    with pytest.raises(FlagError, match="needs --do_train"):
        parse(squad)
    os.mkdir("o")
    Path("o/checkpoint").touch()  # Now it is the command that trained this folder.
    assert parse(f"{squad} --eval_file=e").actions == ["predict"]
