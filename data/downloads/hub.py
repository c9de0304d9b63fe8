"""Ask Hugging Face which files a dataset holds, and remember the revision that was taken."""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from mjx_eval.data.downloads.catalogue import File, HubFolder, download_failed, hub_url
from mjx_eval.support.errors import InputError
from mjx_eval.support.extras import require
from mjx_eval.support.files import write_text
from mjx_eval.support.formats import check_version

FORMAT_VERSION = 1
RECORD = "fetched.json"


@dataclass(frozen=True)
class Revision:
    repository: str
    revision: str  # the commit
    licence: str

    def save(self, folder: Path) -> None:
        record = {"format_version": FORMAT_VERSION} | dataclasses.asdict(self)
        write_text(folder / RECORD, json.dumps(record, indent=1))

    @classmethod
    def recorded_in(cls, folder: Path) -> "Revision | None":
        path = folder / RECORD
        if not path.exists():
            return None
        try:
            record = json.loads(path.read_bytes())
            check_version(record.pop("format_version"), FORMAT_VERSION, path)
            return cls(**record)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged; remove it and fetch again") from error


def latest_revision(source: HubFolder) -> Revision:
    with _asking_about(source) as (_, api):
        info = api.dataset_info(source.repository, expand=["sha", "cardData"], timeout=30)
    licence = getattr(info.card_data, "license", None) or "none stated"
    names = [licence] if isinstance(licence, str) else licence
    return Revision(source.repository, info.sha, ", ".join(names))


def list_files(source: HubFolder, revision: str) -> dict[str, File]:
    """By their names below the folder, with the hub's own hashes."""
    where = {"repo_type": "dataset", "revision": revision}
    files = {}
    with _asking_about(source) as (hub, api):
        for entry in api.list_repo_tree(source.repository, source.folder, recursive=True, **where):
            if not isinstance(entry, hub.hf_api.RepoFile):
                continue
            name = entry.path.removeprefix(f"{source.folder}/")
            if PurePosixPath(name).is_absolute() or ".." in name.replace("\\", "/").split("/"):
                raise InputError(f"{hub_url()} lists {name!r}, which is outside the dataset")
            url = hub.hf_hub_url(source.repository, entry.path, endpoint=hub_url(), **where)
            digest = entry.lfs.sha256 if entry.lfs else entry.blob_id
            files[name] = File(name, url, digest, entry.size, is_blob=not entry.lfs)
    return files


def download(source: HubFolder, revision: str, name: str, folder: Path) -> Path:
    """Bring one file to somewhere below `folder`. The library resumes, retries and keeps pace."""
    with _asking_about(source) as (hub, api):
        hub.utils.disable_progress_bars("huggingface_hub.http_get")  # one bar for each file
        hub.utils.disable_progress_bars("huggingface_hub.xet_get")
        where = {"repo_type": "dataset", "revision": revision, "local_dir": folder}
        return Path(api.hf_hub_download(source.repository, f"{source.folder}/{name}", **where))


@contextmanager
def _asking_about(source: HubFolder) -> Iterator[tuple[Any, Any]]:
    hub = require("huggingface_hub", "hub")
    try:
        yield hub, hub.HfApi(endpoint=hub_url())
    # The library raises a RuntimeError where it cannot read the server's own explanation.
    except (hub.errors.HTTPError, hub.errors.LocalEntryNotFoundError, RuntimeError) as error:
        raise download_failed(f"{source.repository} at {hub_url()}", error) from error
