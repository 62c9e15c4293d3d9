"""Shows records as text, with the masked words marked, and their statistics."""

import dataclasses

from wwm_tf.cli import startup
from wwm_tf.cli.flags import REQUIRED, flag
from wwm_tf.errors import UserError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags:
    input_file: str = flag(REQUIRED, "Records: files, folders or globs, separated by commas.", positional=True)
    vocab_file: str | None = flag(None, "Their vocabulary, if it has moved or another tool made the records.")
    num_examples: int = flag(3, "How many examples to show.", least=0)


def run(flags: Flags) -> None:
    startup.import_tensorflow()
    from wwm_tf.checkpoints import locations, settings
    from wwm_tf.pretraining import inputs
    from wwm_tf.pretraining.records import inspection, record_files

    records = record_files.RecordSet.open(record_files.find(flags.input_file))
    if flags.vocab_file:
        vocabulary = settings.read_vocabulary(locations.find_vocabulary(flags.vocab_file))
        inputs.check_vocabulary(records, vocabulary, flags.vocab_file)
    elif found := inputs.vocabulary_of(records):
        vocabulary = found
    else:
        raise UserError(f"{records.name}: its vocabulary is needed to show it as text. Pass --vocab_file.")
    with records.naming_damaged_files():
        for line in inspection.report(records, vocabulary, inputs.masking_for(records, vocabulary), flags.num_examples):
            print(line)
