"""The model that a pre-training run starts from, as its flags and its recipe decide."""

import dataclasses

from wwm_tf.checkpoints import loading, locations, names, settings
from wwm_tf.checkpoints.description import Description, Settings, read_extension_sizes
from wwm_tf.errors import UserError
from wwm_tf.io import files
from wwm_tf.modeling.config import BertConfig
from wwm_tf.pretraining import inputs, recipes
from wwm_tf.pretraining.options import PretrainingOptions
from wwm_tf.pretraining.records.record_files import RecordSet
from wwm_tf.text.vocabulary import Vocabulary
from wwm_tf.training.growth import ExtensionGrowth, GlyphGrowth
from wwm_tf.training.output_folder import OutputFolder
from wwm_tf.training.starting_point import ModelPaths, StartingPoint


def starting_point(
    options: PretrainingOptions, paths: ModelPaths, folder: OutputFolder, records: RecordSet
) -> StartingPoint:
    if not (recipe := recipes.RECIPES.get(options.recipe or "")):
        return StartingPoint.for_training(paths, folder)
    new_model, own = None, folder.checkpoint_to_resume()
    if not (paths.init_checkpoint or own):
        if len(recipe.phases) > 1 and options.phase == 2:
            raise UserError("--phase=2 goes on from phase 1. Pass that run's folder as --init_checkpoint.")
        if not paths.bert_config_file and recipe.new_model is None:
            paths = dataclasses.replace(paths, init_checkpoint=recipes.CHINESE_BERT)
        elif not paths.bert_config_file:
            new_model = _new_model(options.recipe or "", _vocabulary(paths, records))

    if recipe.extends and not _is_extended(paths, own):
        sizes = dict(zip(recipes.EXTENSION_FIELDS, recipes.EXTENSIONS[options.extension_size or "s3"], strict=True))
        if paths.extension_config_file:
            sizes = read_extension_sizes(paths.extension_config_file)
        plain = dataclasses.replace(paths, vocab_file=None, extension_config_file=None)
        growth = ExtensionGrowth(sizes, _vocabulary(paths, records))
        return StartingPoint.for_training(plain, folder).grown(growth)
    start = StartingPoint.for_training(paths, folder, new_model)
    has_part = options.extension_size or (options.glyph_files and start.description.config.glyph_size)
    if start.fingerprint and has_part and not start.is_own:
        flag = "extension_size" if options.extension_size else "glyph_files"
        raise UserError(f"--{flag} has no effect, because {start.name} has that part already. Leave the flag out.")
    if recipe.reads_pinyin and not start.description.config.glyph_size:
        return start.grown(GlyphGrowth(files.split_list(options.glyph_files or "")))
    return start


def _is_extended(paths: ModelPaths, own: locations.Weights | None) -> bool:
    """Whether the model that describes the run has an extension already. Only its tensors are sure to tell."""
    weights = locations.find_weights(paths.init_checkpoint) if paths.init_checkpoint else own
    return weights is not None and any(map(names.EXBERT_PARTS.search, loading.read_tensors(weights)))


def _vocabulary(paths: ModelPaths, records: RecordSet) -> Vocabulary | None:
    if paths.vocab_file:
        return settings.read_vocabulary(locations.find_vocabulary(paths.vocab_file))
    return inputs.vocabulary_of(records)


def _new_model(recipe: str, vocabulary: Vocabulary | None) -> Description:
    if not vocabulary:
        raise UserError(f"--recipe={recipe} makes a new model, which needs the vocabulary. Pass --vocab_file.")
    sizes = {"vocab_size": len(vocabulary), "type_vocab_size": 2, **(recipes.RECIPES[recipe].new_model or {})}
    return Description(f"--recipe={recipe}", BertConfig.from_dict(sizes), vocabulary, Settings())
