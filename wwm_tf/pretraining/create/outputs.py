"""Names the files of new records, and decides which existing files they may replace."""

import contextlib
import dataclasses
import os
from collections.abc import Collection, Iterator

from wwm_tf.errors import UserError
from wwm_tf.io import files, staging
from wwm_tf.pretraining.records import metadata
from wwm_tf.pretraining.records.tfrecord import starts_like_records


def endangered_paths(output_files: str, num_shards: int) -> list[str]:
    """Returns the paths that writing these records would replace, except for those that hold earlier records.

    Earlier records are left out of the corpus, so the same command can be run again even if its glob matches them.
    """
    shards = (shard for name in files.split_list(output_files) for shard in metadata.shard_names(name, num_shards))
    return [path for shard in shards if not _holds_records(shard) for path in (shard, metadata.path_for(shard))]


def _holds_records(path: str) -> bool:
    if not (os.path.isfile(path) and starts_like_records(path)):
        return False
    return os.path.getsize(path) > 0 or os.path.exists(metadata.path_for(path))


@dataclasses.dataclass(frozen=True)
class Outputs:
    training: list[str]
    held_out: list[str]
    outdated: list[str]  # These are earlier records of the same name, with a different number of shards.

    @classmethod
    def plan(cls, output_file: str, eval_output_file: str | None, num_shards: int) -> "Outputs":
        names, held_out = files.split_list(output_file), files.split_list(eval_output_file or "")
        if not names:
            raise UserError("--output_file is empty.")
        training = [shard for name in names for shard in metadata.shard_names(name, num_shards)]
        seen = set()
        for path in training + held_out:
            if (key := files.canonical(metadata.path_for(path))) in seen:
                raise UserError(f"{path}: is named twice among --output_file and --eval_output_file.")
            seen.add(key)
            if path.lower().endswith(".json"):
                raise UserError(f"{path}: the ending .json is reserved for metadata files. Use .tfrecord.")
            if path.endswith("/") or files.is_folder(path):
                raise UserError(f"{path}: is a folder. Name a file, such as train.tfrecord.")
            if files.exists(path) and not (files.is_regular(path) and starts_like_records(path)):
                raise UserError(f"{path}: exists and does not hold records, so it is not overwritten.")
        new = {*training, *held_out}
        earlier = [path for name in names + held_out for path in (name, *metadata.existing_shards(name))]
        outdated = [path for path in earlier if path not in new and files.exists(metadata.path_for(path))]
        return cls(training, held_out, outdated)

    def all_paths(self) -> Collection[str]:
        records = self.training + self.held_out + self.outdated
        return records + [metadata.path_for(path) for path in records]

    @contextlib.contextmanager
    def staged(self) -> Iterator[dict[str, str]]:
        """Yields a hidden path on the same disk for each output. After success, the files get their real names."""
        with contextlib.ExitStack() as cleanup:
            stagings: dict[str, str] = {}
            staged = {}
            for index, path in enumerate(self.training + self.held_out):
                if (folder := os.path.dirname(path)) not in stagings:
                    stagings[folder] = cleanup.enter_context(staging.folder_for(path))
                staged[path] = os.path.join(stagings[folder], f"records-{index}")
            yield staged
            # All old files are removed first. Old records beside new ones could put held-out text into training.
            for path in filter(files.exists, self.all_paths()):
                files.remove(path)
            for path, staged_path in staged.items():
                staging.publish(metadata.path_for(staged_path), metadata.path_for(path))
                staging.publish(staged_path, path)
