"""Variants of BERT. Each is a package that implements some hooks, and is listed in `wwm_tf.catalog`."""
