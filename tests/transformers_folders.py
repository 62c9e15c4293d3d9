"""Makes tiny folders with transformers itself, under random settings."""

import json
from pathlib import Path

import transformers

_LETTERS = "abcnovAC12éÉeEσςΣ新冠病毒杭州核酸한\u1112\u1161\u11ab"
_PIECES = [prefix + letter for prefix in ("", "##") for letter in _LETTERS]
_ENTRIES = [*_PIECES, "ab", "##bc", "杭州", "cov", "[unused1]", *"，。[]-_<>"]
_ADDED = ["新冠病毒", "新冠", "核酸", "Cov", "cov", "a b", "a新", "酸1", "é", "“", "-a", "하", "ab", "<e>", "[unused1]"]
_FRAGMENTS = [
    *_LETTERS,
    *_ADDED,
    *"   ，。-_\n\t\u200b\ue000\u3000½龘İ\u0301\U0002b820",
    "COV",
    "[SEP]",
    "[CLS]",
    "<s>",
]
USUAL = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]", "mask_token": "[MASK]"}
_RENAMED = USUAL | {"unk_token": "<unk>", "cls_token": "<s>", "sep_token": "</s>"}


def random_text(generator, most=14):
    text = "".join(generator.choices(_FRAGMENTS, k=generator.randint(1, most)))
    return text + "a" * 120 if generator.random() < 0.05 else text


def plain_tokenizer(special=USUAL, **settings):
    entries = [*special.values(), *_ENTRIES]
    return transformers.BertTokenizer({entry: index for index, entry in enumerate(entries)}, **special, **settings)


def save_random_tokenizer(folder, generator):
    """Returns the number of its tokens."""
    pick = generator.choice
    tokenizer = plain_tokenizer(
        pick([USUAL, USUAL, _RENAMED]),
        do_lower_case=pick([True, False]),
        strip_accents=pick([None, None, True, False]),
        tokenize_chinese_chars=pick([True, True, False]),
        truncation_side=pick(["right", "left"]),
        model_max_length=pick([12, 13, 24]),
        split_special_tokens=pick([False, False, True]),
    )
    base = sorted(tokenizer.get_vocab(), key=tokenizer.get_vocab().get)
    # Two tokens that are normalised to the same string would leave the choice to chance.
    contents = {content.lower(): content for content in generator.sample(_ADDED, pick([0, 2, 6]))}.values()
    for content in contents:
        options = {name: generator.random() < 0.3 for name in ("single_word", "lstrip", "rstrip", "special")}
        tokenizer.add_tokens([transformers.AddedToken(content, normalized=pick([True, True, False]), **options)])
    tokenizer.save_pretrained(folder)

    folder = Path(folder)
    added = json.loads((folder / "tokenizer.json").read_text("utf-8"))["added_tokens"]
    layout = pick(["version 5", "generic", "version 4", "version 3"])
    if layout == "generic":
        edit_json(folder / "tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast", do_lower_case=True)
    elif layout != "version 5":
        (folder / "tokenizer.json").unlink()
        (folder / "vocab.txt").write_text("\n".join(base) + "\n", "utf-8")
    if layout == "version 4":
        edit_json(folder / "tokenizer_config.json", added_tokens_decoder={token.pop("id"): token for token in added})
    elif layout == "version 3":
        edit_json(
            folder / "added_tokens.json", **{item["content"]: item["id"] for item in added if item["id"] >= len(base)}
        )
    return len(tokenizer)


def save_model(folder, architecture, vocab_size, seed=0, **settings):
    import torch

    torch.manual_seed(seed)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 12}
    sizes |= {"max_position_embeddings": 24, "initializer_range": 0.5, "vocab_size": vocab_size}
    kind = getattr(transformers, architecture)
    model = kind(kind.config_class(**sizes | settings)).eval()
    model.save_pretrained(folder)
    return model


def edit_json(path, **changes):
    path = Path(path)
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text("utf-8")) if path.exists() else {}) | changes))
