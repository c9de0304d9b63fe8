"""What can be downloaded, and where the cache keeps it. Nothing here touches the network."""

import hashlib
import os
from dataclasses import dataclass
from http.client import responses
from pathlib import Path, PurePosixPath

from mjx_eval.support.errors import InputError
from mjx_eval.support.files import cache_dir, sha256_of

# No SHA-256 of the released checkpoint is certain, but its id in the authors' repository is.
HUMANSCORE_GIT_BLOB = "bf02a1a7926a274fe4cbe4b12af429c2b542002b"
SONIC_REVISION = "6733128a3d8a523b1418b06bca3cdf61c8b0987f"
_REMEDIES = {
    **dict.fromkeys((401, 403), "get access (for a dataset, run `hf auth login`)"),
    402: "your download quota is used up, so run `hf auth login` or wait for its renewal,",
    404: "check any mirror, or upgrade mjx-eval,",
    429: "wait five minutes",  # the window over which Hugging Face counts requests
}


def git_blob_id(content: bytes, algorithm: str = "sha1") -> str:
    return hashlib.new(algorithm, b"blob %d\0" % len(content) + content).hexdigest()


def hub_url() -> str:
    """Hugging Face, or the mirror that its own tools would use."""
    return os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")


@dataclass(frozen=True)
class File:
    name: str  # below its download's folder
    url: str
    digest: str  # a SHA-256
    size: int = 0  # bytes, where they are known beforehand
    is_blob: bool = False  # then the digest is git's id, whose length tells its algorithm

    def matches(self, path: Path) -> bool:
        if not self.is_blob:
            return self.digest == sha256_of(path)
        algorithm = "sha256" if len(self.digest) == 64 else "sha1"
        return self.digest == git_blob_id(path.read_bytes(), algorithm)


@dataclass(frozen=True)
class HubFolder:
    """A folder of a Hugging Face dataset, whose hashes the hub supplies."""

    repository: str
    folder: str
    index: str  # the file in it that readers open
    listed_only: bool  # take only the files that the index lists


@dataclass(frozen=True)
class Download:
    name: str
    summary: str
    licence: str
    source: tuple[File, ...] | HubFolder

    @property
    def folder(self) -> Path:
        return cache_dir() / self.name

    @property
    def needed(self) -> list[Path]:
        """The files without which it is not cached."""
        if isinstance(self.source, HubFolder):
            return [self.folder / self.source.index]
        return [self.folder / file.name for file in self.source]

    @property
    def path(self) -> Path:
        """What its reader takes: the file if there is only one, or else the folder."""
        single = isinstance(self.source, tuple) and len(self.source) == 1
        return self.needed[0] if single else self.folder


def _github(
    repository: str, commit: str, path: str, digest: str, is_blob: bool = False
) -> tuple[File]:
    url = f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"
    return (File(PurePosixPath(path).name, url, digest, is_blob=is_blob),)


def _sonic(folder: str, encoder: str, decoder: str) -> tuple[File, ...]:
    url = f"{hub_url()}/nvidia/GEAR-SONIC/resolve/{SONIC_REVISION}/{folder}"
    digests = {"model_encoder.onnx": encoder, "model_decoder.onnx": decoder}
    return tuple(File(name, url + name, digest) for name, digest in digests.items())


_BENCHMARK = "GalaxyGeneralRobotics/HumanTracker"
_DATASET_LICENCE = "on its card"  # read from the hub when it is fetched
_DOWNLOADS = (
    Download(
        "twist2",
        "TWIST2's policy",
        "MIT",
        _github(
            "amazon-far/TWIST2",
            "d5c7108e9ef82d1b8770e5b692f27a1294f3aa8a",
            "assets/ckpts/twist2_1017_25k.onnx",
            "126ab9089b6ca0be8b6582fc9ef17b0b6c6d6577378f9324a2e10d580fe48f2e",
        ),
    ),
    Download(
        "gmt",
        "GMT's policy",
        "Apache-2.0",
        _github(
            "zixuan417/humanoid-general-motion-tracking",
            "2a590de25a1eb08e47491977a738549c22f16e1f",
            "assets/pretrained_checkpoints/pretrained.pt",
            "bf965da77571a5bb0dbb291b349b387a258c1b34cb86173cc7502f9ec2015755",
        ),
    ),
    Download(
        "hgpt",
        "Humanoid-GPT's policy",
        "Apache-2.0",
        _github(
            "GalaxyGeneralRobotics/Humanoid-GPT",
            "9f9e7b74ecadb532abbb34b6a779d87191a9bbb6",
            "storage/ckpts/pns_wo_priv264.onnx",
            "bbaac94ba08d30bd96879e0c5878d60a38180f1cb819a9336cc6b56d49f333f9",
        ),
    ),
    Download(
        "yahmp",
        "YAHMP's policy",
        "Apache-2.0",
        _github(
            "fabio-amadio/yahmp",
            "2111a998663e9f787b3ac36e8f8a7c17745ca83f",
            "assets/models/g1_yahmp.onnx",
            "59f02e2aa6408a006f6af672b78b71858f32c234756e3fb47a98c1e1a77861f6",
        ),
    ),
    Download(
        "sonic-1.0",
        "SONIC 1.0's policy",
        "NVIDIA Open Model",
        _sonic(
            "",
            "013ab0287236aa2721e13f1e936d699db982302d0de0bfcdae76d5c3245362d3",
            "c7241a123eaa36b5d64bad19540efde93cac1ad443bd4572fd12ca99898118ed",
        ),
    ),
    Download(
        "sonic-1.1",
        "SONIC 1.1's policy",
        "NVIDIA Open Model",
        _sonic(
            "sonic_v1_1/",
            "fb97de22819b2057b41459802128d91723d91a25f0ad73e7bfc41a9cf8365bae",
            "34bae8570d4a4421a5391a5c2befd745d4a02d182ec539e5f9da44c091c67509",
        ),
    ),
    Download(
        "humanscore",
        "The released scorer",
        "Apache-2.0",
        _github(
            _BENCHMARK,
            "a27758689297f679d7e1dfc13bb10008c3a9fb4d",
            "storage/checkpoints/reward_model/best.pt",
            HUMANSCORE_GIT_BLOB,
            is_blob=True,
        ),
    ),
    Download(
        "humantracker",
        "The test split's clips",
        _DATASET_LICENCE,
        HubFolder(_BENCHMARK, "motions", "test.json", listed_only=True),
    ),
    Download(
        "preferences",
        "Preference pairs, 10 GB",
        _DATASET_LICENCE,
        HubFolder(_BENCHMARK, "preference_pair", "train.json", listed_only=False),
    ),
)
CATALOGUE = {download.name: download for download in _DOWNLOADS}
ALIASES = {"sonic": "sonic-1.1"}  # as in the reference harness


def find_download(name: str) -> Download:
    try:
        return CATALOGUE[ALIASES.get(name, name)]
    except KeyError:
        names = ", ".join([*CATALOGUE, *ALIASES])
        raise InputError(f"there is no download called {name!r}; choose from {names}") from None


def cached_path(name: str) -> Path | None:
    """Where `mjx-eval fetch NAME` has put it; None if it has not, or if there is no such name."""
    download = CATALOGUE.get(ALIASES.get(name, name))
    return download.path if download and all(map(Path.is_file, download.needed)) else None


def download_failed(what: str, error: BaseException) -> InputError:
    """With the remedy that the server's answer calls for, if there was one."""
    answers = (getattr(e, "response", None) for e in (error, error.__cause__, error.__context__))
    status = next((answer.status_code for answer in answers if answer is not None), 0)
    cause = f"{status} {responses.get(status, '')}" if status else error.__cause__ or error
    return InputError(
        f"could not download {what} ({cause}); {_REMEDIES.get(status, 'check the connection')}"
        " and fetch again, which keeps the files that have arrived"
    )
