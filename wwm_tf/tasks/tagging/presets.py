"""The defaults of tagging, and the data sets that --task_name knows. Small ones take smaller batches."""

import dataclasses

from wwm_tf.tasks.recipe import Recipe
from wwm_tf.tasks.tagging.head import TaggerConfig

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

# New layers over BERT would hardly move at BERT's own learning rate. The keys are how their tensors' names begin.
MULTIPLIERS_OVER_BERT = {"crf/": 100.0, "rnn/": 30.0, "lexicon/": 30.0}


def over_bert(head: TaggerConfig) -> TaggerConfig:
    """Returns a new head as it is trained over BERT."""
    return dataclasses.replace(
        head, has_skip_connection=head.lexicon is not None, has_character_loss=head.head == "crf"
    )
