"""S3, Google Cloud Storage and Azure Blob Storage, through fsspec and with each provider's usual credentials."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from seawall.errors import DamagedInputError, SeawallError
from seawall.files import Chunks
from seawall.records import LATEST_TIME
from seawall.sources.keys import Period, may_hold

_SCHEMES = ("s3://", "gs://", "az://")
_RANGE = 2**23


def is_url(place: str) -> bool:
    return place.startswith(_SCHEMES)


def objects(url: str, period: Period) -> dict[str, int]:
    """The URL and size of each object that is at or below `url`, or matches it as a glob or a prefix."""
    store, scheme, path = _store(url), url[:5], url[5:].rstrip("/")
    try:
        with _explained():
            if "*" in path:
                found = [
                    entry
                    for match in store.glob(path, detail=True).values()
                    for entry in _below(store, match, period)
                ]
            else:
                found = list(_below(store, store.info(path), period)) if store.exists(path) else []
            if not found and "*" not in path and not store.exists(path):
                store.ls(path.partition("/")[0])
                matches = store.glob(f"{path}*", detail=True).values()
                if not matches:
                    raise FileNotFoundError
                found = [entry for match in matches for entry in _below(store, match, period)]
    except SeawallError as error:
        raise SeawallError(f"{url}: {error}") from error
    files = (entry for entry in found if not entry["name"].endswith("/"))
    return {scheme + entry["name"]: entry["size"] for entry in sorted(files, key=lambda entry: entry["name"])}


def fetch(url: str, start: int | None = None, end: int | None = None) -> bytes:
    with _explained():
        data: bytes = _store(url).cat_file(url[5:], start=start, end=end)
    return data


def download(url: str) -> io.BufferedIOBase:
    """A large object, a range at a time."""
    with _explained():
        size = _store(url).size(url[5:])
    return Chunks(fetch(url, start, min(start + _RANGE, size)) for start in range(0, size, _RANGE))


def _below(store: Any, entry: dict[str, Any], period: Period) -> Iterator[dict[str, Any]]:
    """With a period, folders are listed one by one so that those outside it are never listed."""
    if not may_hold(entry["name"], period):
        return
    if entry["type"] != "directory":
        yield entry
    elif period == (0, LATEST_TIME + 1):
        yield from store.find(entry["name"], detail=True).values()
    else:
        for inside in store.ls(entry["name"], detail=True):
            if inside["name"].rstrip("/") != entry["name"].rstrip("/"):
                yield from _below(store, inside, period)


def _store(url: str) -> Any:
    try:
        import fsspec

        with _explained(ImportError):
            # Without this, Azure's driver tries anonymous access and never looks for credentials.
            return fsspec.filesystem(
                url[:2], use_listings_cache=False, **({"anon": False} if url[:2] == "az" else {})
            )
    except ImportError as error:
        raise SeawallError(
            f"{url}: buckets need an extra: pip install '.[buckets]' in seawall's folder"
        ) from error


@contextmanager
def _explained(*let_through: type[Exception]) -> Iterator[None]:
    try:
        yield
    except let_through:
        raise
    except FileNotFoundError as error:
        raise DamagedInputError("no such bucket or object") from error
    except Exception as error:
        # The three providers' libraries share no class of errors.
        raise DamagedInputError(f"the request failed: {error or type(error).__name__}") from error
