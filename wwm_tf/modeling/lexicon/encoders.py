"""The lexicon encoders by name."""

from wwm_tf.modeling.lexicon.base import LexiconEncoder
from wwm_tf.modeling.lexicon.cgn import Cgn
from wwm_tf.modeling.lexicon.lattice import Lattice
from wwm_tf.modeling.lexicon.lgn import Lgn
from wwm_tf.modeling.lexicon.multi_digraph import MultiDigraph
from wwm_tf.modeling.lexicon.soft_lexicon import SoftLexicon
from wwm_tf.modeling.lexicon.wc_lstm import WcLstm

BY_NAME: dict[str, type[LexiconEncoder]] = {
    "lattice": Lattice,
    "wc_lstm": WcLstm,
    "multi_digraph": MultiDigraph,
    "cgn": Cgn,
    "lgn": Lgn,
    "soft_lexicon": SoftLexicon,
}
