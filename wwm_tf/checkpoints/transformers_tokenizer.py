"""Reads the tokenizer files of a transformers folder. Each setting is either followed or refused."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from wwm_tf.checkpoints import locations, tokenizer_json
from wwm_tf.checkpoints.locations import TOKENIZER_CONFIG_FILE, TOKENIZER_FILE, optional_json
from wwm_tf.errors import UserError
from wwm_tf.modeling.variant import variant_types
from wwm_tf.text.vocabulary import SPECIAL_TOKENS, AddedToken, TokenizerRules, Vocabulary

# These classes build BERT's steps from tokenizer_config.json. The generic ones run tokenizer.json as it is.
_BERT_CLASSES = ("BertTokenizer", "ElectraTokenizer")
_GENERIC_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend")
_MAX_WORD_CHARACTERS = 100


@dataclasses.dataclass(frozen=True)
class StoredTokenizer:
    vocabulary: Vocabulary
    do_lower_case: bool | None
    max_length: int | None = None
    splits_characters: bool = False  # Whether every character is a word, as in the bundle of a tagger.


def describes(folder: str) -> bool:
    """Returns whether transformers would load a tokenizer from the folder's settings."""
    names = (TOKENIZER_CONFIG_FILE, TOKENIZER_FILE)
    return any(locations.holds(folder, name) for name in names) or "model_type" in locations.transformers_config(folder)


def read(folder: str, vocab_file: str) -> StoredTokenizer:
    """Returns the tokenizer that transformers would load from `folder`, over the entries in `vocab_file`."""
    config_path, steps_path = os.path.join(folder, TOKENIZER_CONFIG_FILE), os.path.join(folder, TOKENIZER_FILE)
    config, content = optional_json(folder, TOKENIZER_CONFIG_FILE), optional_json(folder, TOKENIZER_FILE)
    if "added_tokens_decoder" not in config:
        config |= optional_json(folder, locations.SPECIAL_TOKENS_FILE)
    name = config.get("tokenizer_class") or locations.transformers_config(folder).get("tokenizer_class")
    name = name or "BertTokenizer"
    is_generic = name.removesuffix("Fast") in _GENERIC_CLASSES and bool(content)
    of_variants = [f"{prefix}Tokenizer" for kind in variant_types() for prefix in kind.class_prefixes]
    if not (is_generic or name.removesuffix("Fast") in (*_BERT_CLASSES, *of_variants)):
        raise UserError(f"{config_path}: tokenizer_class is {name}, but only BERT's tokenizer is supported.")
    for key, usual in (("do_basic_tokenize", True), ("never_split", [])):
        if config.get(key) not in (None, usual):
            raise UserError(
                f"{config_path}: {key} is {config[key]}, which only some of the tokenizers in transformers obey. "
                "It is not supported here. Remove the key if the model was trained without it."
            )

    special: dict[str, Any] = {key: _content(config.get(key) or usual) for key, usual in SPECIAL_TOKENS.items()}
    rules = TokenizerRules(**special, max_word_characters=_MAX_WORD_CHARACTERS, follows_transformers=True)
    step_rules = tokenizer_json.rules_in(content, steps_path) if content else {}
    splits_characters = content.get("pre_tokenizer") == tokenizer_json.CHARACTERS
    if is_generic:
        rules, do_lower_case = dataclasses.replace(rules, **step_rules), content["normalizer"]["lowercase"]
    elif splits_characters:
        raise UserError(f"{steps_path}: splits words into characters, but {name} does not. Save the tokenizer again.")
    else:
        do_lower_case = _switch(config, "do_lower_case", True)
        strips_accents = None if config.get("strip_accents") is None else _switch(config, "strip_accents", False)
        splits_chinese = _switch(config, "tokenize_chinese_chars", True)
        rules = dataclasses.replace(rules, strips_accents=strips_accents, splits_chinese=splits_chinese)

    keeps_special = not config.get("split_special_tokens")
    entries, added = _with_added_tokens(folder, vocab_file, _listed_tokens(folder, config, content), keeps_special)
    side = config.get("truncation_side") or (content.get("truncation") or {}).get("direction", "right")
    inputs = config.get("model_input_names") or ([] if is_generic else ["token_type_ids"])
    rules = dataclasses.replace(
        rules,
        strips_accents=None if rules.strips_accents == do_lower_case else rules.strips_accents,
        added_tokens=tuple(token for token in added if token.content not in rules.special_tokens.values()),
        matches_special_tokens=keeps_special,
        marks_second_text=rules.marks_second_text and "token_type_ids" in inputs,
        truncates_left=side.lower() == "left",
    )
    length = config.get("model_max_length", config.get("max_len"))
    vocabulary = Vocabulary(entries, rules).checked(vocab_file)
    return StoredTokenizer(vocabulary, do_lower_case, length and int(length), splits_characters)


def _listed_tokens(folder: str, config: dict[str, Any], content: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the added tokens in the order of their ids. Each release of transformers keeps them elsewhere."""
    extra = config.get("extra_special_tokens") or config.get("additional_special_tokens") or []
    named = [value for key, value in config.items() if key.endswith("_token") and isinstance(value, str | dict)]
    named = [*named, *(extra.values() if isinstance(extra, dict) else extra)]
    special = {_content(token): token if isinstance(token, dict) else {"content": token} for token in named}
    if "added_tokens_decoder" in config:
        by_id = {int(index): token for index, token in config["added_tokens_decoder"].items()}
    else:
        oldest = optional_json(folder, locations.ADDED_TOKENS_FILE)
        by_id = {index: {"content": token, "special": token in special} for token, index in oldest.items()}
        by_id |= {token["id"]: token for token in content.get("added_tokens", [])}
    listed = [by_id[index] | {"id": index} for index in sorted(by_id)]
    known = {token["content"] for token in listed}
    return listed + [token | {"special": True} for string, token in special.items() if string not in known]


def _with_added_tokens(
    folder: str, vocab_file: str, listed: list[dict[str, Any]], keeps_special: bool
) -> tuple[tuple[str, ...], list[AddedToken]]:
    entries, added = list(Vocabulary.entries_in(vocab_file)), []
    base = {entry.strip() for entry in _base_entries(folder, vocab_file, entries)}
    present = {entry.strip() for entry in entries}
    for token in listed:
        content, is_special = token["content"], token.get("special", False)
        if content != content.strip() or any(end in content for end in "\r\n") or not content:
            raise UserError(f"{vocab_file}: the added token {content!r} is not supported, because of its whitespace.")
        if content not in present:
            if token.get("id") != len(entries):
                raise UserError(
                    f"{vocab_file}: lacks the tokenizer's token {content!r}, and has no place for it after its "
                    f"{len(entries):,} entries. Use the vocabulary that the model was trained with."
                )
            entries.append(content)
        is_normalized, is_single_word = bool(token.get("normalized", not is_special)), bool(token.get("single_word"))
        added.append(
            AddedToken(content, is_normalized, is_single_word, content in base, keeps_special or not is_special)
        )
    return tuple(entries), added


def _base_entries(folder: str, vocab_file: str, entries: list[str]) -> Sequence[str]:
    """Returns the entries of tokenizer.json if there is one, as transformers does. A vocab.txt must agree with it."""
    if vocab_file != os.path.join(folder, locations.VOCAB_FILE) or not locations.holds(folder, TOKENIZER_FILE):
        return entries
    base = Vocabulary.entries_in(os.path.join(folder, TOKENIZER_FILE))
    for line, entry in enumerate(base):
        if entry.strip() and (line >= len(entries) or entries[line].strip() != entry.strip()):
            raise UserError(
                f"{vocab_file}:{line + 1}: should be {entry!r}, as in {TOKENIZER_FILE}. The file was cut "
                "short or changed. Remove whichever of the two files the model was not trained with."
            )
    return base


def _content(token: str | dict[str, str]) -> str:
    return token if isinstance(token, str) else token["content"]


def _switch(config: dict[str, Any], key: str, default: bool) -> bool:
    if not isinstance(value := config.get(key, default), bool):
        raise TypeError(f"{key} is {value!r}")
    return value
