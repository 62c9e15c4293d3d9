"""Reads the steps of BERT's tokenizer from tokenizer.json, and writes the tokenizer files of a bundle."""

import os
from typing import Any

from wwm_tf.checkpoints import locations
from wwm_tf.checkpoints.heads import HeadConfig
from wwm_tf.errors import UserError
from wwm_tf.io import staging
from wwm_tf.text.vocabulary import AddedToken, Vocabulary

_WORDS = {"type": "BertPreTokenizer"}
# Accent stripping takes a Hangul syllable apart, and its letters must stay one word.
_CHARACTER = {"Regex": "[\u1100-\u115f][\u1160-\u11ff]*|."}
_SPLIT = {"type": "Split", "pattern": _CHARACTER, "behavior": "Isolated", "invert": False}
CHARACTERS = {"type": "Sequence", "pretokenizers": [_WORDS, _SPLIT]}  # It makes each character a word, for a tagger.


def rules_in(content: dict[str, Any], path: str) -> dict[str, Any]:
    """Returns the fields of TokenizerRules that a tokenizer.json sets. A step that is not BERT's is refused."""
    normalizer, model = content["normalizer"] or {}, content["model"]
    frame = _frame(content["post_processor"] or {})
    is_supported = {
        "normalizer": normalizer.get("type") == "BertNormalizer" and normalizer["clean_text"],
        "pre_tokenizer": content["pre_tokenizer"] in (_WORDS, CHARACTERS),
        "model": model.get("type", "WordPiece") == "WordPiece" and model.get("continuing_subword_prefix") == "##",
        "post_processor": frame,
    }
    for step, is_berts in is_supported.items():
        if not is_berts:
            raise UserError(f"{path}: its {step} is not BERT's, and only BERT's tokenizer is supported.")
    return frame | {
        "splits_chinese": normalizer["handle_chinese_chars"],
        "strips_accents": normalizer["strip_accents"],
        "unk_token": model["unk_token"],
        "max_word_characters": int(model["max_input_chars_per_word"]),
    }


def write(folder: str, vocabulary: Vocabulary, do_lower_case: bool, max_length: int, head: HeadConfig | None) -> None:
    """Writes tokenizer.json, tokenizer_config.json and special_tokens_map.json for a model with this head."""
    rules, by_character = vocabulary.rules, head is not None and head.splits_characters
    # BertTokenizer would rebuild the steps, and knows only some of their settings.
    is_generic = by_character or rules.max_word_characters not in (100, 200)
    # Without a fine-tuned head, "[MASK]" must stay a token, for the fill-mask pipeline.
    reads_as_text = head is not None and (by_character or not rules.matches_special_tokens)
    config = rules.special_tokens | {
        "tokenizer_class": "PreTrainedTokenizerFast" if is_generic else "BertTokenizer",
        "do_lower_case": do_lower_case,
        "strip_accents": rules.strips_accents,
        "tokenize_chinese_chars": rules.splits_chinese,
        "split_special_tokens": reads_as_text or not all(token.is_matched for token in rules.added_tokens),
        "model_max_length": max_length,
        "truncation_side": "left" if rules.truncates_left else "right",
        "model_input_names": ["input_ids", *(["token_type_ids"] if rules.marks_second_text else []), "attention_mask"],
    }
    added = [token for token in rules.added_tokens if not by_character or len(token.content) == 1]
    special = [AddedToken(t, False, is_matched=False) for t in rules.special_tokens.values() if t in vocabulary.ids]
    listed = [_added(token, vocabulary) for token in [*special, *added]]
    frame = {t: {"id": t, "ids": [vocabulary.ids[t]], "tokens": [t]} for t in (rules.cls_token, rules.sep_token)}
    # transformers numbers the tokens that the base lacks from the base's size, so they must be the last entries.
    apart = {token.content for token in added if not token.is_word_piece}
    entries = [entry.strip(" \t") for entry in vocabulary.entries[: vocabulary.largest_id + 1]]
    while entries[-1] in apart:
        entries.pop()
    steps = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": sorted(listed, key=lambda token: token["id"]),
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": rules.splits_chinese,
            "strip_accents": rules.strips_accents,
            "lowercase": do_lower_case,
        },
        "pre_tokenizer": CHARACTERS if by_character else _WORDS,
        "post_processor": _template(rules.cls_token, rules.sep_token, 1) | {"special_tokens": frame},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": rules.unk_token,
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": rules.max_word_characters,
            "vocab": {entry: index for index, entry in enumerate(entries)},
        },
    }
    staging.write_json(os.path.join(folder, locations.TOKENIZER_FILE), steps)
    staging.write_json(os.path.join(folder, locations.TOKENIZER_CONFIG_FILE), config)
    staging.write_json(os.path.join(folder, locations.SPECIAL_TOKENS_FILE), rules.special_tokens)


def _frame(processor: dict[str, Any]) -> dict[str, Any]:
    """Returns the rules for framing a text as [CLS] A [SEP] B [SEP], or nothing if it is framed otherwise."""
    if processor.get("type") == "BertProcessing":
        return {"cls_token": processor["cls"][0], "sep_token": processor["sep"][0]}
    names = [part["SpecialToken"]["id"] for part in processor.get("single", []) if "SpecialToken" in part]
    for segment in (0, 1):
        if len(names) == 2 and processor == processor | _template(names[0], names[1], segment):
            return {"cls_token": names[0], "sep_token": names[1], "marks_second_text": bool(segment)}
    return {}


def _template(first: str, separator: str, second_segment: int) -> dict[str, Any]:
    def parts(*named: tuple[str, str], segment: int) -> list[dict[str, Any]]:
        return [{kind: {"id": name, "type_id": segment}} for kind, name in named]

    single = parts(("SpecialToken", first), ("Sequence", "A"), ("SpecialToken", separator), segment=0)
    second = parts(("Sequence", "B"), ("SpecialToken", separator), segment=second_segment)
    return {"type": "TemplateProcessing", "single": single, "pair": single + second}


def _added(token: AddedToken, vocabulary: Vocabulary) -> dict[str, Any]:
    return {
        "id": vocabulary.ids[token.content],
        "content": token.content,
        "single_word": token.is_single_word,
        "lstrip": False,  # These two only take in the spaces around a token, which changes no id.
        "rstrip": False,
        "normalized": token.is_normalized,
        "special": not token.is_matched,
    }
