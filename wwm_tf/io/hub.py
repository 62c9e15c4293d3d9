"""Models by name, from the Hugging Face hub or its local cache."""

import logging
import os
import re
from collections.abc import Sequence

from wwm_tf.errors import UserError, first_line

_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*|bert-[\w-]+")
_FILE_ENDING = re.compile(r".*\.(txt|json|zip|bin|safetensors|index|ckpt(-\d+)?|data-[\w-]+)", re.IGNORECASE)

_log = logging.getLogger(__name__)


def is_name(path: str) -> bool:
    """Whether a path that does not exist reads as a model's name, and not as a slip in a local path."""
    if not _NAME.fullmatch(path) or _FILE_ENDING.fullmatch(path):
        return False
    return not os.path.exists(path.split("/")[0])


def download(name: str, required: Sequence[Sequence[str]], optional: Sequence[str] = ()) -> str:
    """A local folder with one file of each `required` list of alternatives. The cache is tried first."""
    if not is_name(name):
        raise UserError(f"{name}: no such file or folder.")
    import huggingface_hub

    def cached(alternatives: Sequence[str]) -> str | None:
        paths = (huggingface_hub.try_to_load_from_cache(name, file) for file in alternatives)
        return next((path for path in paths if isinstance(path, str)), None)

    found = [path for path in map(cached, required) if path]
    if len(found) == len(required):
        return os.path.dirname(found[0])
    _log.warning("Looking for %s on the Hugging Face hub.", name)
    try:
        present = huggingface_hub.list_repo_files(name)
        wanted = [file for file in optional if file in present]
        for alternatives in required:
            if not (matches := [file for file in alternatives if file in present]):
                raise UserError(f"{name}: this model on the hub has no {' or '.join(alternatives)}.")
            wanted.append(matches[0])
        return os.path.dirname([huggingface_hub.hf_hub_download(name, file) for file in wanted][-1])
    except UserError:
        raise
    except Exception as error:  # The kinds differ with the HTTP client of each huggingface_hub release.
        raise UserError(
            f"{name}: no such file or folder, and the Hugging Face hub did not serve it ({first_line(error)})."
        ) from None
