"""Turns Chinese text into TFRecords with whole-word masks."""

from wwm_tf import jobs
from wwm_tf.pretraining.create.options import CreationOptions

Options = CreationOptions
USES_GPUS = False
run = jobs.create_pretraining_data
