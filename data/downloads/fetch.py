"""Download weights and datasets into the cache. Nothing else in the package uses the network."""

import functools
import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import pooch

from mjx_eval.data.downloads import hub
from mjx_eval.data.downloads.catalogue import (
    Download,
    File,
    HubFolder,
    download_failed,
    find_download,
)
from mjx_eval.data.motions.manifest import read_manifest
from mjx_eval.support.errors import InputError
from mjx_eval.support.folders import locked
from mjx_eval.support.threads import in_threads

log = logging.getLogger(__name__)

type Progress = Callable[[int, int], None]
type _Bring = Callable[[File, Path], Path]  # downloads a file to somewhere below a folder

_UNCHECKED = ".unchecked"  # the folder in which files wait until their hash is known to be right
_AT_ONCE, _RETRIES, _TIMEOUT_SECONDS = 8, 3, 30


def fetch(name: str, progress: Progress | None = None) -> Path:
    """Return its path in the cache. What is there already is checked, and gaps are filled.

    `progress` takes (bytes done, bytes to do), after each file.
    """
    download = find_download(name)
    with _filling(download) as folder:
        if isinstance(download.source, HubFolder):
            files, bring = _dataset_files(download.name, download.source, folder)
        else:
            log.info("%s: licence %s", download.name, download.licence)
            files, bring = download.source, _from_url
        done, known = 0, sum(file.size for file in files)
        sizes = in_threads(functools.partial(_ensure, bring, folder), files, _AT_ONCE)
        for count, size in enumerate(sizes, 1):
            done += size
            if progress:
                progress(done, known or done * len(files) // count)
    return download.path


def _ensure(bring: _Bring, folder: Path, file: File) -> int:
    """A file appears under its name only once its hash is right. Returns its size."""
    path = folder / file.name
    if not path.exists():
        if not file.matches(arrived := bring(file, folder / _UNCHECKED)):
            raise InputError(
                f"{file.url} does not have the published hash {file.digest}, so it was"
                " not kept; fetch again, and check any proxy or mirror if this persists"
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        arrived.replace(path)
    elif not file.matches(path):
        raise InputError(f"{path} is not the published file; remove it and fetch again")
    return path.stat().st_size


def _from_url(file: File, folder: Path) -> Path:
    pooch.get_logger().setLevel(logging.WARNING)
    # No hash is given, since pooch does not know git's.
    source = pooch.create(
        folder, "", registry={file.name: None}, urls={file.name: file.url}, retry_if_failed=_RETRIES
    )
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS, chunk_size=2**18)
    try:
        return Path(source.fetch(file.name, downloader=downloader))
    except OSError as error:
        if error.errno:  # the disk's, not the network's
            raise
        raise download_failed(file.url, error) from error


@contextmanager
def _filling(download: Download) -> Iterator[Path]:
    """A new download is gathered in a hidden folder, so that no reader finds a part of it."""
    final = download.folder
    busy = f"another process is fetching {download.name}; wait for it"
    with locked(final.with_name(f".{final.name}.lock"), busy):
        folder = final if final.exists() else final.with_name(f".{final.name}.arriving")
        folder.mkdir(exist_ok=True)
        for draft in folder.rglob(".*.part"):  # of a fetch that was killed
            draft.unlink()
        shutil.rmtree(folder / _UNCHECKED, ignore_errors=True)
        (folder / _UNCHECKED).mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder / _UNCHECKED)
            with suppress(OSError):  # it goes only if it is empty
                folder.rmdir()
        folder.rename(final)


def _dataset_files(name: str, source: HubFolder, folder: Path) -> tuple[Sequence[File], _Bring]:
    """The files to take and how. A fetch that resumes keeps its revision."""
    revision = hub.Revision.recorded_in(folder) or hub.latest_revision(source)
    log.info("%s: licence %s, revision %s", name, revision.licence, revision.revision)
    files = hub.list_files(source, revision.revision)

    def bring(file: File, folder: Path) -> Path:
        return hub.download(source, revision.revision, file.name, folder)

    def on_hub(path: str) -> File:
        if (file := files.get(PurePosixPath(path).as_posix())) is None:
            raise InputError(
                f"{source.repository} has no {source.folder}/{path} at revision"
                f" {revision.revision}; download the dataset yourself and give its path"
            )
        return file

    index = on_hub(source.index)
    _ensure(bring, folder, index)
    wanted = list(files.values())
    if source.listed_only:
        listed = [on_hub(row.path) for row in read_manifest(folder / index.name)]
        wanted = list(dict.fromkeys(listed))
    revision.save(folder)
    return wanted, bring
