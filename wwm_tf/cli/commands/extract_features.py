"""Writes the hidden states of each token of each line of a file."""

import dataclasses

from wwm_tf.checkpoints.options import MODEL_HELP, ModelFiles, TextOptions
from wwm_tf.errors import FlagError
from wwm_tf.io import files, staging
from wwm_tf.options import REQUIRED, option
from wwm_tf.readers.data_file import DataFile
from wwm_tf.runtime.options import MAX_BATCH, DeviceOptions

_DEFAULT_LENGTH, _DEFAULT_LAYERS = 128, 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(DeviceOptions, TextOptions, ModelFiles):
    input_file: str = option(REQUIRED, "A text on each line, or two joined by ' ||| '.")
    output_file: str = option(REQUIRED, "The JSON lines to write, one for each line of the input.")
    init_checkpoint: str = option(REQUIRED, MODEL_HELP)
    input_encoding: str = option("utf-8", "The input's encoding. gb18030 also reads GBK and GB2312.")
    layers: str | None = option(None, "Layers to write: 0 is the first and -1 the last. By default -1,-2,-3,-4.")
    max_seq_length: int | None = option(None, "Longer lines are cut to this many tokens. By default 128.", least=5)
    batch_size: int | None = option(
        None, "Lines in a step, over all devices. By default, as many as suit the device.", least=1, most=MAX_BATCH
    )
    use_one_hot_embeddings: bool = option(False, "Google's flag. Either way of looking up gives the same result.")


def run(options: Options) -> None:
    try:
        layers = [int(layer) for layer in options.layers.split(",")] if options.layers else []
    except ValueError:
        raise FlagError(f"--layers={options.layers}: write whole numbers, separated by commas.") from None
    # Half precision would leave only two of the six decimals right.
    options = dataclasses.replace(options, precision=options.precision or "float32")
    with options.tensorflow_started():
        _extract(options, layers)


def _extract(options: Options, layers: list[int]) -> None:
    from wwm_tf.checkpoints.opening import open_model
    from wwm_tf.runtime import connection
    from wwm_tf.serving.features import FeatureExtractor

    devices, output_file = connection.connect(options), staging.checked_output(options.output_file)
    if files.exists(options.input_file) and not files.is_regular(options.input_file):
        raise FlagError(f"--input_file={options.input_file}: is a folder or a pipe. Name a file.")
    stored = open_model(options.init_checkpoint, options, needs_head=False)
    description, config = stored.description.with_text_options(options), stored.description.config
    layers = layers or [-1 - back for back in range(min(_DEFAULT_LAYERS, config.num_hidden_layers))]
    length = options.max_seq_length or description.length_for(_DEFAULT_LENGTH)
    extractor = FeatureExtractor(stored.tensors, description, layers, length, devices, options.batch_size)
    lines, cut = extractor.write(DataFile(options.input_file, options.input_encoding), output_file)
    print(f"Wrote {lines:,} lines to {options.output_file}.")
    if cut:
        print(f"{cut:,} were truncated to --max_seq_length={length}.")
