"""SimCSE (Gao et al. 2021): a text's match is the same text under another draw of dropout.

The processor gives each text two rows, and every row has its own dropout. What remains is in-batch negatives.
"""

from wwm_tf.tasks.embedding.losses.in_batch_negatives import loss

__all__ = ["loss"]
