"""Writes the hidden states of each token of each line of a file."""

import dataclasses

from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, FlagError, flag
from wwm_tf.cli.marker_flags import MarkerFlags
from wwm_tf.cli.shared_flags import LOWER_CASE_HELP, MAX_BATCH, MODEL_HELP, DescriptionFlags, DeviceFlags
from wwm_tf.io import files, staging
from wwm_tf.readers.data_file import DataFile

_DEFAULT_LENGTH, _DEFAULT_LAYERS = 128, 4


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnFlags:
    input_file: str = flag(REQUIRED, "A text on each line, or two joined by ' ||| '.")
    output_file: str = flag(REQUIRED, "The JSON lines to write, one for each line of the input.")
    init_checkpoint: str = flag(REQUIRED, MODEL_HELP)
    input_encoding: str = flag("utf-8", "The input's encoding. gb18030 also reads GBK and GB2312.")
    layers: str | None = flag(None, "Layers to write: 0 is the first and -1 the last. By default -1,-2,-3,-4.")
    max_seq_length: int | None = flag(None, "Longer lines are cut to this many tokens. By default 128.", least=5)
    do_lower_case: bool | None = flag(None, LOWER_CASE_HELP)
    batch_size: int | None = flag(
        None, "Lines in a step, over all devices. By default, as many as suit the device.", least=1, most=MAX_BATCH
    )
    use_one_hot_embeddings: bool = flag(False, "Google's flag. Either way of looking up gives the same result.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(DeviceFlags, MarkerFlags, DescriptionFlags, _OwnFlags):
    pass


def run(flags: Flags) -> None:
    try:
        layers = [int(layer) for layer in flags.layers.split(",")] if flags.layers else []
    except ValueError:
        raise FlagError(f"--layers={flags.layers}: write whole numbers, separated by commas.") from None
    # Half precision would leave only two of the six decimals right.
    devices = startup.connect_devices(dataclasses.replace(flags, precision=flags.precision or "float32"), {})
    from wwm_tf.tasks.features import FeatureExtractor

    output_file = staging.checked_output(flags.output_file)
    if files.exists(flags.input_file) and not files.is_regular(flags.input_file):
        raise FlagError(f"--input_file={flags.input_file}: is a folder or a pipe. Name a file.")
    stored = flags.open(flags.init_checkpoint, needs_head=False)
    description = stored.description
    if flags.do_lower_case is not None:
        description = description.with_settings(do_lower_case=flags.do_lower_case)
    markers = flags.chosen_markers(description.settings.markers)
    description, config = description.with_settings(markers=markers), description.config
    layers = layers or [-1 - back for back in range(min(_DEFAULT_LAYERS, config.num_hidden_layers))]
    length = flags.max_seq_length or min(_DEFAULT_LENGTH * (2 if markers else 1), config.max_position_embeddings)
    extractor = FeatureExtractor(stored.tensors, description, layers, length, devices, flags.batch_size)
    lines, cut = extractor.write(DataFile(flags.input_file, flags.input_encoding), output_file)
    print(f"Wrote {lines:,} lines to {flags.output_file}.")
    if cut:
        print(f"{cut:,} were cut to --max_seq_length={length}.")
