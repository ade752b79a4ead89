"""Where inputs are: files, folders, globs and standard input."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from seawall.errors import SeawallError
from seawall.files import STANDARD_INPUT

Place = str | os.PathLike[str]


def expand(places: Place | Iterable[Place]) -> list[str]:
    """The files meant, each once."""
    named = [places] if isinstance(places, str | os.PathLike) else places
    files: dict[str, str] = {}
    for place in named:
        for file in _files(os.fspath(place)):
            files.setdefault(os.path.realpath(file), file)
    if not files:
        raise SeawallError("no input was named")
    return list(files.values())


def _files(place: str) -> list[str]:
    if place == STANDARD_INPUT:
        return [place]
    matches = [place] if os.path.lexists(place) else sorted(glob.glob(place, recursive=True))  # noqa: PTH207
    if not matches:
        raise SeawallError(f"{place}: no such file or folder")
    files = [file for match in matches for file in (_below(match) if Path(match).is_dir() else [match])]
    if not files:
        raise SeawallError(f"{place}: the folder holds no files")
    return files


def _below(folder: str) -> list[str]:
    """A folder that cannot be listed is passed on as a file, so that it is reported and not overlooked."""
    found: list[str] = []

    def note(error: OSError) -> None:
        found.append(error.filename)

    for parent, _, names in os.walk(folder, onerror=note):
        paths = (Path(parent, name) for name in names)
        # Opening a pipe or socket that lies in the folder could wait for ever.
        found.extend(str(path) for path in paths if path.is_file() or not path.exists())
    return sorted(found)
