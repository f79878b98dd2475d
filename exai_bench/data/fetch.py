"""Downloading the known data sets."""

import os
from pathlib import Path

from exai_bench.data.files import checksum
from exai_bench.data.known import KNOWN
from exai_bench.errors import InputError, unknown


def fetch(name: str, data_dir: Path) -> str:
    """Download what is missing of a set, and say where it is; for a set behind a login, give the steps."""
    if name not in KNOWN:
        raise unknown("data set", name, KNOWN)
    spec, folder = KNOWN[name], data_dir / name
    if not spec.downloads:
        return f"{spec.title} needs a login, so it is not downloaded. {spec.how_to_get} That is {folder}."
    import pooch

    for download in spec.downloads:
        target = folder / download.name
        if target.is_file():
            if checksum(target) == download.sha256:
                continue
            raise InputError(f"{target} differs from the published file. Move it away to download that one.")
        try:
            pooch.retrieve(download.url, f"sha256:{download.sha256}", download.name, folder, progressbar=True)
        except ValueError as error:
            raise InputError(f"{download.url} did not give the published file: {error}") from error
        except OSError as error:
            raise InputError(
                f"{download.url} could not be downloaded: {error}. Get {download.name} another way and put it in "
                f"{folder}."
            ) from error
        os.umask(umask := os.umask(0o077))  # setting the mask is the only way to read it
        target.chmod(0o666 & ~umask)  # pooch leaves the mode of a temporary file, which only its owner can read
    return f"{spec.title} is in {folder}, and its checksums match."
