"""The folder that a converted model goes to. Only files that an earlier export wrote, unchanged, are replaced."""

import contextlib
import os
from collections.abc import Iterator

from wwm_tf.checkpoints import locations
from wwm_tf.errors import UserError, some_of
from wwm_tf.io import files, formats, staging


@contextlib.contextmanager
def replacing(folder: str) -> Iterator[str]:
    """Yields a staging folder whose files move into `folder` if all goes well. Call `record_contents` on it last."""
    if files.exists(folder) and not files.is_folder(folder):
        raise UserError(f"{folder}: is a file. Name a folder for the converted model.")
    replaceable = _earlier_export(folder)
    if present := locations.weights_in(folder):
        name = os.path.basename(present.path)
        if not replaceable & {name, f"{name}.index"}:
            raise UserError(f"{folder}: already holds a model ({name}). Name another folder.")
    with staging.folder_for(folder) as staged:
        yield staged
        written = _files_in(staged)
        if clashes := set(written) & set(_files_in(folder)) - replaceable:
            raise UserError(f"{folder}: already holds {some_of(clashes)}. Name another folder.")
        for name in replaceable.difference(written):
            files.remove(os.path.join(folder, name))
        for name in written:
            files.make_folder(os.path.dirname(os.path.join(folder, name)))
            staging.publish(os.path.join(staged, name), os.path.join(folder, name))


def record_contents(staged: str) -> None:
    """Lists each file's digest in the settings file, so that a later change to the export can be noticed."""
    path = os.path.join(staged, locations.SETTINGS_FILE)
    others = [name for name in _files_in(staged) if name != locations.SETTINGS_FILE]
    digests = {name: files.digest(os.path.join(staged, name)) for name in others}
    formats.write(path, formats.read(path) | {"exported": digests})


def _earlier_export(folder: str) -> set[str]:
    path = os.path.join(folder, locations.SETTINGS_FILE)
    digests = formats.read(path).get("exported") if files.exists(path) else None
    if not isinstance(digests, dict):
        return set()
    listed = digests.keys() & _files_in(folder)
    unchanged = {name for name in listed if files.digest(os.path.join(folder, name)) == digests[name]}
    return unchanged | {locations.SETTINGS_FILE}


def _files_in(folder: str) -> list[str]:
    """Includes the files of its subfolders. A bundle has no deeper ones."""
    found = []
    for name in files.names_in(folder):
        found += [f"{name}/{inner}" for inner in files.names_in(os.path.join(folder, name))] or [name]
    return found
