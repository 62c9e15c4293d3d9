"""The names of what a model can be asked. Needs no TensorFlow."""

from wwm_tf.modeling.head_configs import ClassifierConfig, ReaderConfig, TaggerConfig

OF_HEADS = {ClassifierConfig.kind: "classify", ReaderConfig.kind: "answer", TaggerConfig.kind: "tag"}
RUNNERS = dict(zip(OF_HEADS.values(), ("run_classifier.py", "run_squad.py", "run_ner.py"), strict=True))
ALL = (*OF_HEADS.values(), "embed", "fill_mask")  # The first that a model has is its default.
POOLINGS = ("mean", "cls")
