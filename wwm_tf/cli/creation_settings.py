"""What the flags of create_pretraining_data.py, its recipe and its vocabulary's model come to."""

import dataclasses
import math

from wwm_tf.checkpoints import description, locations
from wwm_tf.cli.create_pretraining_data import Flags
from wwm_tf.cli.flags import FlagError
from wwm_tf.io import files, hub
from wwm_tf.pretraining import recipes
from wwm_tf.pretraining.create.blocks import TextSettings
from wwm_tf.pretraining.create.confusions import ConfusionSources
from wwm_tf.pretraining.create.creation import CreationSettings
from wwm_tf.pretraining.create.instances import InstanceSettings
from wwm_tf.pretraining.create.marker_mix import MarkerMix
from wwm_tf.pretraining.create.packing import Packing
from wwm_tf.pretraining.masking import Masking
from wwm_tf.text import segmenters
from wwm_tf.text.markers import Markers

_EVAL_FRACTION, _UNMARKED_PROB = 0.01, 0.3


def settings_of(flags: Flags) -> CreationSettings:
    vocab_file = locations.find_vocabulary(flags.vocab_file)
    whole_word_prob = flags.or_default("whole_word_prob") if flags.do_whole_word_mask else 0.0
    unmarked_prob = _UNMARKED_PROB if flags.unmarked_prob is None else flags.unmarked_prob
    text, is_dynamic = _text_settings(flags, vocab_file), flags.or_default("dynamic_masking")
    predictions = flags.max_predictions_per_seq or math.ceil(flags.length * flags.masked_lm_prob - 1e-9)
    chances = map(flags.or_default, ("short_seq_prob", "single_sentence_prob"))
    marker_ids = text.markers.ids(text.vocabulary) if text.markers else None
    return CreationSettings(
        text=text,
        instances=InstanceSettings(flags.length, flags.makes_pairs, *chances),
        masking=Masking.of(
            text.vocabulary,
            flags.masked_lm_prob,
            predictions,
            whole_word_prob if text.segmenter else 1.0,  # With no segmenter, each token is a word already.
            has_pinyin=text.reads_pinyin,
        ),
        is_masked=not is_dynamic,
        packing=Packing.of(flags.length, flags.masked_lm_prob) if flags.pack else None,
        dupe_factor=flags.dupe_factor or (1 if is_dynamic else recipes.DUPE_FACTOR if flags.recipe else 10),
        eval_fraction=flags.eval_fraction or _EVAL_FRACTION,
        seed=flags.random_seed,
        vocab_file=files.canonical(flags.vocab_file if files.exists(flags.vocab_file) else vocab_file),
        marker_mix=MarkerMix(marker_ids, unmarked_prob, flags.replaced_word_prob) if marker_ids else None,
        confusions=_confusions(flags, text),
    )


def _text_settings(flags: Flags, vocab_file: str) -> TextSettings:
    """Records for a ChineseBERT or an exBERT that exists get what it reads, with or without the recipe."""
    (vocabulary, settings, config), recipe = description.open_vocabulary(vocab_file), flags.defaults
    markers = _markers(flags)
    segmenter = flags.segmenter if flags.masks_words or markers else None
    return TextSettings(
        vocabulary,
        settings.lower_cases(vocabulary) if flags.do_lower_case is None else flags.do_lower_case,
        segmenter,
        segmenters.find_ltp_model(flags.ltp_model) if segmenter == "ltp" else None,
        markers,
        reads_pinyin=recipe.reads_pinyin or bool(config and config.glyph_size),
        joins_words=config.joins_words if config and config.is_extended else recipe.extends,
    )


def _markers(flags: Flags) -> Markers | None:
    if not (markers := flags.chosen_markers(Markers(flags.defaults.markers) if flags.defaults.markers else None)):
        return None
    if markers.kind == "pos" and flags.segmenter == "whitespace":
        raise FlagError("Part-of-speech markers need --segmenter=jieba or ltp.")
    ltp_model = flags.ltp_model if flags.segmenter == "ltp" else None
    if ltp_model == segmenters.PUBLISHED_LTP_MODEL and hub.is_name(ltp_model):
        ltp_model = None
    elif ltp_model and not files.exists(ltp_model):  # A model's folder must never name something to download.
        raise FlagError("With markers, --ltp_model takes a local folder, or is left out.")
    return dataclasses.replace(markers, segmenter=flags.segmenter, ltp_model=ltp_model and files.canonical(ltp_model))


def _confusions(flags: Flags, text: TextSettings) -> ConfusionSources | None:
    if flags.confusions == "none" or not text.markers:
        return None
    if text.reads_pinyin:
        raise FlagError("Pinyin would give the replaced words away. Pass --confusions=none.")
    return ConfusionSources(
        flags.confusions != "synonyms",
        flags.word_list(flags.sound_alikes_file) if flags.sound_alikes_file else None,
        flags.word_list(flags.synonyms_file) if flags.synonyms_file else None,
    )
