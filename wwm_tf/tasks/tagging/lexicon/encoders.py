"""The lexicon encoders by name."""

from wwm_tf.tasks.tagging.lexicon.base import LexiconEncoder
from wwm_tf.tasks.tagging.lexicon.cgn import Cgn
from wwm_tf.tasks.tagging.lexicon.lattice import Lattice
from wwm_tf.tasks.tagging.lexicon.lgn import Lgn
from wwm_tf.tasks.tagging.lexicon.multi_digraph import MultiDigraph
from wwm_tf.tasks.tagging.lexicon.soft_lexicon import SoftLexicon
from wwm_tf.tasks.tagging.lexicon.wc_lstm import WcLstm

BY_NAME: dict[str, type[LexiconEncoder]] = {
    "lattice": Lattice,
    "wc_lstm": WcLstm,
    "multi_digraph": MultiDigraph,
    "cgn": Cgn,
    "lgn": Lgn,
    "soft_lexicon": SoftLexicon,
}
