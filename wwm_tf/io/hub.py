"""Gets a model from the Hugging Face hub or its local cache. NAME@REVISION names a branch, a tag or a commit."""

import contextlib
import fnmatch
import glob
import logging
import os
import re
from collections.abc import Sequence

from wwm_tf.errors import UserError, first_line

TIMEOUT_SECONDS = 6  # It limits the first request, which gets no answer at all where the hub is blocked.
_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*|bert-[\w-]+)(@(?P<revision>\w[\w.-]*(/\w[\w.-]*)*))?")
_FILE_ENDING = re.compile(r".*\.(txt|json|zip|bin|safetensors|index|ckpt(-\d+)?|data-[\w-]+)", re.IGNORECASE)

_log = logging.getLogger(__name__)


def is_name(path: str) -> bool:
    """Tells whether a path that does not exist looks like a model's name, and not like a mistyped local path."""
    return bool(_NAME.fullmatch(path)) and not (_FILE_ENDING.fullmatch(path) or os.path.exists(path.split("/")[0]))


def download(name: str, required: Sequence[Sequence[str]], optional: Sequence[str] = ()) -> str:
    """Returns a local folder with the wanted files of a model. The hub is not asked if the cache has them all.

    Each list in `required` holds alternatives, of which the first that the model has is fetched. All of the
    `optional` files that it has are fetched too. Any file name may be a glob pattern.
    """
    if not (is_name(name) and (parts := _NAME.fullmatch(name))):
        raise UserError(f"{name}: no such file or folder.")
    import huggingface_hub as client
    from huggingface_hub import errors

    repository, revision = parts["repository"], parts["revision"]

    def fetch(listed: list[str], from_cache: bool) -> str:
        wanted = list(map(glob.escape, _wanted(name, listed, required, optional)))
        return client.snapshot_download(
            repository, revision=revision, allow_patterns=wanted, local_files_only=from_cache
        )

    # Other programs cache only the files that they know, so the cache counts only with the model's list of files.
    with contextlib.suppress(errors.CachedRepoTreeNotFoundError, errors.LocalEntryNotFoundError):
        return fetch([file.path for file in client.get_cached_repo_tree(repository, revision=revision)], True)
    _log.warning("Looking for %s on the Hugging Face hub.", name)
    try:
        siblings = client.model_info(repository, revision=revision, timeout=TIMEOUT_SECONDS).siblings
        return fetch([file.rfilename for file in siblings or ()], False)
    except errors.RevisionNotFoundError:
        raise UserError(f"{name}: the hub has no branch, tag or commit {revision} of this model.") from None
    except errors.RepositoryNotFoundError:
        raise UserError(
            f"{name}: no such file or folder, and no such model on the hub. For a private model, set HF_TOKEN."
        ) from None
    except Exception as error:  # The kinds differ with the HTTP client of each huggingface_hub release.
        if isinstance(error, UserError) or (isinstance(error, OSError) and error.filename):  # The disk may be full.
            raise
        advice = "If huggingface.co is blocked, as in mainland China, set HF_ENDPOINT to a mirror."
        if isinstance(cached := client.try_to_load_from_cache(repository, "config.json", revision=revision), str):
            advice += f" To use the cached copy, which may lack files, name {os.path.dirname(cached)}."
        raise UserError(
            f"{name}: no such file or folder, and the hub did not serve it ({first_line(error)[:200]}). {advice}"
        ) from None


def _wanted(name: str, listed: list[str], required: Sequence[Sequence[str]], optional: Sequence[str]) -> list[str]:
    wanted = [file for pattern in optional for file in fnmatch.filter(listed, pattern)]
    for alternatives in required:
        if not (matches := next(filter(None, (fnmatch.filter(listed, pattern) for pattern in alternatives)), None)):
            raise UserError(f"{name}: this model on the hub has no {' or '.join(alternatives)}.")
        wanted += matches
    return wanted
