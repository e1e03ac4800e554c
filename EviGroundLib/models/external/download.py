"""Runs inside a model's environment: checks its packages, and downloads its weights."""

import importlib
import pkgutil
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from EviGroundLib.errors import InstallError
from EviGroundLib.evidence.outside.cards import Card
from EviGroundLib.evidence.progress import tell

_PROGRESS_INTERVAL_SECONDS = 1
_BYTES_PER_GIGABYTE = 1e9


def download_weights(card: Card, weights_directory: Path) -> None:
    tell(0, "Checking its packages")
    _require_pinned_versions(card)
    _require_importable_modules(card)
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(_download_files, card, weights_directory)
        while not wait([future], _PROGRESS_INTERVAL_SECONDS).done:
            _report_downloaded_size(card, weights_directory)
    error = future.exception()
    if error:
        raise InstallError(f"The download failed ({_format_cause(error)})") from error


def _require_pinned_versions(card: Card) -> None:
    """A study records the pinned versions, so an environment that the user supplied must have exactly those."""
    for requirement in card.requirements:
        name, _, expected_version = requirement.partition("==")
        if not expected_version:
            continue
        try:
            version = metadata.version(name)
        except metadata.PackageNotFoundError as error:
            raise InstallError(f"Its Python lacks a package: {name}") from error
        if version != expected_version:
            raise InstallError(f"Its Python has {name} {version}, where {expected_version} is needed")


def _require_importable_modules(card: Card) -> None:
    for module_name in (card.load.partition(":")[0], *card.required_modules):
        try:
            importlib.import_module(module_name)
        except Exception as error:  # a package that does not suit its dependencies can fail in any way
            raise InstallError(f"Its Python cannot import {module_name} ({_format_cause(error)})") from error


def _download_files(card: Card, weights_directory: Path) -> None:
    for repository in card.repositories:
        from huggingface_hub import HfApi

        hub = HfApi()
        # When the Hub is unreachable, snapshot_download accepts a partial download. repo_info raises instead.
        hub.repo_info(repository.id, revision=repository.revision)
        hub.snapshot_download(
            repository.id,
            revision=repository.revision,
            allow_patterns=list(repository.patterns),
            local_dir=weights_directory / repository.id.rpartition("/")[2],
        )
    if card.download:
        pkgutil.resolve_name(card.download)(weights_directory)


def _report_downloaded_size(card: Card, weights_directory: Path) -> None:
    with suppress(FileNotFoundError):  # a completed file has just been renamed
        gigabytes = sum(path.stat().st_size for path in weights_directory.rglob("*")) / _BYTES_PER_GIGABYTE
        fraction = min(gigabytes / card.gigabytes, 1) if card.gigabytes else 0
        tell(fraction, f"Downloaded {gigabytes:.1f} GB of about {card.formatted_size}")


def _format_cause(error: BaseException) -> str:
    message = " ".join(str(error).split())
    return f"{type(error).__name__}: {message:.200}"
