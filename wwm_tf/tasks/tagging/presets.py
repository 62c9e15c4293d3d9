"""The data sets that --task_name knows. The small ones take smaller batches, and so more steps."""

from wwm_tf.tasks.fine_tuning.recipe import Recipe

# Its download also holds the first, unrevised, labels.
_WEIBO_FILES = {
    "train": ["weiboNER_2nd_conll.train"],
    "eval": ["weiboNER_2nd_conll.dev"],
    "predict": ["weiboNER_2nd_conll.test"],
}

OWN_DATA = Recipe(256, 5, 3e-5, 16)
WITHOUT_BERT = Recipe(256, 20, 5e-3, 32)
LEXICON_WITHOUT_BERT = {
    "lattice": Recipe(256, 15, 5e-3, 32),
    "wc_lstm": Recipe(256, 15, 5e-3, 32),
    "multi_digraph": Recipe(256, 10, 1e-3, 32),
    "cgn": Recipe(256, 8, 4e-3, 32),
    "lgn": Recipe(256, 10, 3e-3, 32),
    "soft_lexicon": Recipe(256, 15, 4e-3, 32),
}
PRESETS = {
    "msra": Recipe(256, 5, 3e-5),
    "peopledaily": Recipe(256, 3, 3e-5),
    "resume": Recipe(256, 4, 3e-5, 16),
    "weibo": Recipe(256, 10, 3e-5, 16, _WEIBO_FILES),
    "cluener": Recipe(256, 4, 3e-5),
}
