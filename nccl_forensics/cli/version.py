"""The `--version` option."""

import typer


def installed_version() -> str:
    # Slow to import, and most runs have no use for it.
    from importlib import metadata

    try:
        return metadata.version("nccl-forensics")
    except metadata.PackageNotFoundError:  # run from a checkout
        return "unknown"


def show_version(wanted: bool) -> None:
    if wanted:
        print(f"nccl-forensics {installed_version()}")
        raise typer.Exit
