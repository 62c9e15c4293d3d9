"""Pre-trains or evaluates a model on records."""

from wwm_tf import jobs
from wwm_tf.pretraining.options import PretrainingOptions

Options = PretrainingOptions
run = jobs.pretrain
