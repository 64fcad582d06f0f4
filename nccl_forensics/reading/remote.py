"""URLs, through fsspec."""

from typing import IO, Any

from .limits import InputError

_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}


def _locate(url: str) -> Any:
    try:
        import fsspec

        return fsspec.core.url_to_fs(url)
    except ImportError as error:
        package = _PACKAGES.get(url.partition("://")[0], "'fsspec[full]'")
        raise InputError(f"{url}: reading this needs: pip install {package}") from error


def list_files(url: str) -> list[tuple[str, int]]:
    """The URL and size of each file at or below `url`."""
    try:
        system, path = _locate(url)
        system.invalidate_cache()
        found = system.find(path, detail=True)
    except InputError:
        raise
    except Exception as error:  # each cloud's library has errors of its own
        raise InputError(f"{url}: {str(error) or type(error).__name__}") from error
    if not found:
        raise InputError(f"{url}: no such file or folder")
    return [(system.unstrip_protocol(name), found[name].get("size") or 0) for name in sorted(found)]


def open_file(url: str) -> IO[bytes]:
    system, path = _locate(url)
    stream: IO[bytes] = system.open(path, "rb")
    return stream
