"""Shows records as text, with the masked words marked, and their statistics."""

import dataclasses

from wwm_tf import startup
from wwm_tf.errors import UserError
from wwm_tf.options import REQUIRED, option

USES_GPUS = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    input_file: str = option(REQUIRED, "Records: files, folders or globs, separated by commas.", positional=True)
    vocab_file: str | None = option(None, "Their vocabulary, if it has moved or another tool made the records.")
    num_examples: int = option(3, "How many examples to show.", least=0)


def run(options: Options) -> None:
    startup.import_tensorflow()
    from wwm_tf.checkpoints import locations, settings
    from wwm_tf.pretraining import inputs
    from wwm_tf.pretraining.records import inspection, record_files

    records = record_files.RecordSet.open(record_files.find(options.input_file))
    if options.vocab_file:
        vocabulary = settings.read_vocabulary(locations.find_vocabulary(options.vocab_file))
        inputs.check_vocabulary(records, vocabulary, options.vocab_file)
    elif found := inputs.vocabulary_of(records):
        vocabulary = found
    else:
        raise UserError(f"{records.name}: its vocabulary is needed to show it as text. Pass --vocab_file.")
    with records.naming_damaged_files():
        for line in inspection.report(
            records, vocabulary, inputs.masking_for(records, vocabulary), options.num_examples
        ):
            print(line)
