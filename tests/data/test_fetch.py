"""`fetch` and `list`, against a server on loopback that also plays Hugging Face."""

import dataclasses
import hashlib
import io
import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import filelock
import numpy as np
import pytest

from mjx_eval import Results, find_motions
from mjx_eval.data.downloads.catalogue import (
    CATALOGUE,
    SONIC_REVISION,
    File,
    cached_path,
    git_blob_id,
)
from mjx_eval.data.downloads.fetch import fetch
from mjx_eval.data.generate import generate_clip

REPOSITORY = "GalaxyGeneralRobotics/HumanTracker"
OLD, NEW = "a" * 40, "b" * 40
WEIGHTS = bytes(range(256)) * 4000


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        server, url, head = self.server, urlsplit(self.path), self.command == "HEAD"
        path = unquote(url.path)
        if not head:
            server.asked.append((path, self.headers["Authorization"]))
        faults = server.faults.get(("HEAD " if head else "") + path.rpartition("/")[2])
        fault = faults.pop(0) if faults else None
        if fault == "dropped":
            return
        body, headers = self.content(path, parse_qs(url.query))
        self.send_response(fault if isinstance(fault, int) else 404 if body is None else 200)
        headers |= {"RateLimit": '"resolvers";r=0;t=7'} if fault == 429 else {}
        body = b'{"error": "no"}' if isinstance(fault, int) else body
        body = (body or b"")[:: -1 if fault == "altered" else 1]
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if head else body[: len(body) // 2] if fault == "cut" else body)

    def content(self, path, query):
        server, api = self.server, f"/api/datasets/{REPOSITORY}"
        if path == api:
            info = {"id": REPOSITORY, "sha": server.head, "cardData": {"license": "cc-by-4.0"}}
            return json.dumps(info).encode(), {}
        if path.startswith(f"{api}/tree/"):
            revision, folder = path.removeprefix(f"{api}/tree/").split("/")
            entries = [{"type": "directory", "path": f"{folder}/Daily", "oid": OLD}]
            entries += [
                tree_entry(*item)
                for item in server.revisions[revision].items()
                if item[0].startswith(folder)
            ]
            start = int(query.get("cursor", [0])[0])
            link = {"Link": f'<{server.url}{path}?cursor={start + 3}>; rel="next"'}
            return json.dumps(entries[start : start + 3]).encode(), link if entries[
                start + 3 :
            ] else {}
        if path.startswith(resolve := f"/datasets/{REPOSITORY}/resolve/"):
            revision, name = path.removeprefix(resolve).split("/", 1)
            body = server.revisions[revision].get(name)
            return body, {"X-Repo-Commit": revision, "ETag": sha256(body or b"")}
        return server.files.get(path), {}

    def log_message(self, *_):
        pass


def tree_entry(path, content):
    entry = {"type": "file", "path": path, "size": len(content), "oid": git_blob_id(content)}
    lfs = {"oid": sha256(content), "size": len(content), "pointerSize": 130}
    if path.endswith("train.json"):  # as in a repository whose objects are named by SHA-256
        entry["oid"] = sha256(b"blob %d\0" % len(content) + content)
    return entry if path.endswith(".json") else entry | {"oid": OLD, "lfs": lfs}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MJX_EVAL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def server(cache, tmp_path, monkeypatch):
    """Every download's source is moved to it, and no other host can be looked up."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.asked, server.faults, server.files = [], {}, {}
    server.head, server.revisions = OLD, {OLD: dataset(seed=0)}
    look_up = socket.getaddrinfo

    def loopback_only(host, *rest, **more):
        assert host == "127.0.0.1"
        return look_up(host, *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    server.waits = []
    monkeypatch.setattr(time, "sleep", server.waits.append)
    settings = {"HF_ENDPOINT": server.url, "HF_HOME": tmp_path, "HF_TOKEN": "made-up"}
    for name, value in (settings | {"HF_HUB_DISABLE_TELEMETRY": 1, "no_proxy": "*"}).items():
        monkeypatch.setenv(name, str(value))
    for name, download in CATALOGUE.items():
        if isinstance(download.source, tuple):
            moved = tuple(serve(server, name, file) for file in download.source)
            monkeypatch.setitem(CATALOGUE, name, dataclasses.replace(download, source=moved))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


def serve(server, download, file):
    path = f"/{download}/{file.name}"
    content = server.files[path] = WEIGHTS + path.encode()
    digest = git_blob_id(content) if download == "humanscore" else sha256(content)
    return dataclasses.replace(file, url=server.url + path, digest=digest)


def dataset(seed):
    files = {}
    for name in ("Daily/a walk #1.npz", "Ground/sit.npz", "Daily/for training.npz"):
        np.savez(buffer := io.BytesIO(), **generate_clip("reach", 5 + len(files), seed)._asdict())
        files[f"motions/{name}"] = buffer.getvalue()
    index = [
        {"path": p, "category": p.split("/")[0]} for p in ("Daily/a walk #1.npz", "Ground/sit.npz")
    ]
    files["motions/test.json"] = json.dumps(index).encode()
    for split in ("train", "test"):
        files[f"preference_pair/{split}.json"] = json.dumps({"split": split}).encode()
        files[f"preference_pair/{split}/{split}-00000-of-00001.parquet"] = split.encode() * 99
    return files


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_the_catalogue_holds_the_published_sources_and_hashes(shared):
    rows = (shared.parent / "spec/trackers.md").read_text().splitlines()
    files = [f for d in CATALOGUE.values() if isinstance(d.source, tuple) for f in d.source]
    assert len(files) == 9
    for file in files:
        assert any(file.digest in row for row in rows)
        if "github" in file.url:
            owner, repository, commit, path = urlsplit(file.url).path[1:].split("/", 3)
            assert any(f"{owner}/{repository}, {commit}, `{path}`" in row for row in rows)
        else:
            assert any(
                f"`{file.url.partition(f'/{SONIC_REVISION}/')[2]}` | {file.digest}" in r
                for r in rows
            )
    for name in ("twist2", "yahmp"):
        (file,) = CATALOGUE[name].source
        assert file.matches(shared / "weights" / file.name)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_blob_id_is_gits():
    git = subprocess.run(["git", "hash-object", "--stdin"], input=WEIGHTS, capture_output=True)
    assert git_blob_id(WEIGHTS) == git.stdout.decode().strip()


def test_fetch_fills_the_cache_and_names_each_licence(server, cache, cli):
    code, out, err = cli("fetch", "twist2", "sonic", "humanscore", "sonic-1.1")
    assert code == 0
    assert {f"/{name}": content for name, content in contents(cache).items()} == {
        path: server.files[path] for path, _ in server.asked
    }
    assert len(server.asked) == 4
    assert cached_path("twist2") == cache / "twist2/twist2_1017_25k.onnx"
    assert cached_path("sonic") == cached_path("sonic-1.1") == cache / "sonic-1.1"
    assert cached_path("sonic-1.0") is None
    assert str(cache / "humanscore/best.pt") in out
    assert all(licence in err for licence in ("MIT", "NVIDIA Open Model", "Apache-2.0"))


def test_progress_counts_every_byte(server):
    calls = []
    folder = fetch("sonic", lambda *call: calls.append(call))
    size = sum(map(len, contents(folder).values()))
    assert calls[-1] == (size, size) and calls[0][0] < size


@pytest.mark.parametrize("name", ["twist2", "humanscore"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("altered", "hash"), ("cut", "could not download"), (404, "404"), (403, "get access")],
)
def test_a_failed_download_leaves_nothing_behind(server, cache, cli, name, fault, cause):
    server.faults[CATALOGUE[name].path.name] = [fault] * 9
    code, _, err = cli("fetch", name)
    server.faults.clear()
    assert code == 2 and cause in err.splitlines()[-1]
    assert {path.suffix for path in cache.iterdir()} <= {".lock"}
    assert cli("fetch", name)[0] == 0


def test_an_interrupted_download_keeps_only_whole_files_and_is_not_cached(server, cache):
    def interrupt(done, to_do):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fetch("sonic", interrupt)
    assert cached_path("sonic") is None
    assert set(contents(cache).values()) <= set(server.files.values())


def test_what_a_killed_fetch_left_is_cleared(server, cache):
    (cache / ".gmt.arriving").mkdir(parents=True)
    (cache / ".gmt.arriving/.pretrained.pt.0123abcd.part").write_bytes(WEIGHTS[:9])
    assert cached_path("gmt") is None
    fetch("gmt")
    assert list(contents(cache)) == ["gmt/pretrained.pt"]


@pytest.mark.parametrize("fault", ["dropped", "cut"])
@pytest.mark.parametrize("request_for", ["sit.npz", "HEAD sit.npz"])
def test_a_dropped_connection_does_not_end_a_datasets_fetch(server, request_for, fault):
    server.faults[request_for] = [fault]
    sit = fetch("humantracker") / "Ground/sit.npz"
    assert sit.read_bytes() == server.revisions[OLD]["motions/Ground/sit.npz"]
    assert not server.faults[request_for]


@pytest.mark.parametrize("request_for", ["sit.npz", "HEAD sit.npz"])
def test_the_hubs_rate_limit_is_waited_out(server, request_for):
    server.faults[request_for] = [429, 429]
    fetch("humantracker")
    assert max(server.waits) >= 7


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("humantracker", "sit.npz"),
        ("humantracker", "HEAD sit.npz"),
        ("sonic", "model_encoder.onnx"),
    ],
)
def test_a_used_up_quota_is_not_called_a_connection_problem(server, cli, name, file):
    server.faults[file] = [402] * 9
    code, _, err = cli("fetch", name)
    assert code == 2 and "quota" in err and "connection" not in err


@pytest.mark.parametrize("status", [429, 504, "dropped", "cut"])
def test_a_busy_server_is_asked_again(server, status):
    server.faults["pretrained.pt"] = [status]
    assert fetch("gmt").read_bytes() == server.files["/gmt/pretrained.pt"]


@pytest.mark.parametrize("name", ["gmt", "humantracker"])
def test_a_server_that_is_down_gets_one_line(server, cli, name):
    server.shutdown()
    server.server_close()
    code, _, err = cli("fetch", name)
    assert code == 2 and "check the connection" in err.splitlines()[-1]


def test_cached_weights_are_checked_without_the_network_and_never_overwritten(server, cli):
    path = fetch("gmt")
    assert cli("fetch", "gmt")[0] == 0
    path.write_bytes(b"my own")
    code, _, err = cli("fetch", "gmt")
    assert code == 2 and f"{path} is not the published file" in err
    assert path.read_bytes() == b"my own" and len(server.asked) == 1


@pytest.mark.parametrize("names", [[], ["twist2", "twist3"]])
def test_names_are_checked_before_anything_is_downloaded(server, cli, names):
    code, _, err = cli("fetch", *names)
    assert code == 2 and "sonic-1.0" in err and not server.asked


def test_two_fetches_of_one_name_do_not_mix(server, cache, cli):
    cache.mkdir()
    with filelock.FileLock(cache / ".gmt.lock"):
        code, _, err = cli("fetch", "gmt")
    assert code == 2 and "another process" in err


def test_the_test_split_comes_alone_with_its_revision_and_licence(server, cache, cli):
    code, _, err = cli("fetch", "humantracker")
    assert code == 0 and OLD in err and "cc-by-4.0" in err
    found = contents(cached_path("humantracker"))
    assert json.loads(found.pop("fetched.json"))["revision"] == OLD
    assert found == {
        name.removeprefix("motions/"): content
        for name, content in server.revisions[OLD].items()
        if name.startswith("motions/") and "training" not in name
    }
    assert [motion.frames for motion in find_motions("humantracker")] == [5, 6]


@pytest.mark.slow
def test_after_fetching_a_run_needs_no_paths(server, shared, tmp_path, cli, monkeypatch):
    files = []
    for path in sorted(shared.glob("stand-ins/sonic_v1_1/*.onnx")):
        content = server.files[f"/{path.name}"] = path.read_bytes()
        files.append(File(path.name, f"{server.url}/{path.name}", sha256(content)))
    stand_in = dataclasses.replace(CATALOGUE["sonic-1.1"], source=tuple(files))
    monkeypatch.setitem(CATALOGUE, "sonic-1.1", stand_in)
    monkeypatch.chdir(tmp_path)
    assert cli("fetch", "sonic", "humantracker")[0] == 0
    server.asked.clear()
    assert cli("run", "--tracker", "sonic", "--motions", "humantracker")[0] == 0
    assert cli("leaderboard", "--motions", "humantracker")[0] == 0
    run = Results.load("runs/leaderboard/sonic-1.1")
    assert run.provenance["tracker"]["files"] == {file.name: file.digest for file in files}
    assert len(run.clips) == 2 and not server.asked


def test_the_preferences_come_whole(server):
    assert set(contents(fetch("preferences"))) - {"fetched.json"} == {
        name.partition("/")[2] for name in server.revisions[OLD] if name.startswith("preference")
    }


def test_a_dataset_is_checked_by_the_hubs_hashes_and_resumes_at_its_revision(server, cli):
    server.faults["sit.npz"] = ["altered"]
    code, _, err = cli("fetch", "humantracker")
    assert code == 2 and "hash" in err and cached_path("humantracker") is None
    server.head, server.revisions[NEW] = NEW, dataset(seed=1)
    folder = fetch("humantracker")
    sit = server.revisions[OLD]["motions/Ground/sit.npz"]
    assert (folder / "Ground/sit.npz").read_bytes() == sit
    assert sum(path.endswith("test.json") for path, _ in server.asked) == 1


def test_fetching_again_brings_back_only_what_is_missing(server):
    folder = fetch("humantracker")
    whole = contents(folder)
    (folder / "Ground/sit.npz").unlink()
    server.asked.clear()
    assert contents(fetch("humantracker")) == whole
    assert sum("/resolve/" in path for path, _ in server.asked) == 1


def test_a_clip_that_the_hub_lacks_is_named(server, cli):
    del server.revisions[OLD]["motions/Ground/sit.npz"]
    code, _, err = cli("fetch", "humantracker")
    assert code == 2 and "has no motions/Ground/sit.npz" in err
    assert cached_path("humantracker") is None


def test_a_listing_cannot_write_outside_the_cache(server, tmp_path, cli):
    server.revisions[OLD]["preference_pair/../../outside"] = b"text"
    code, _, err = cli("fetch", "preferences")
    assert code == 2 and "outside the dataset" in err and not (tmp_path / "outside").exists()


def test_the_hub_token_goes_with_datasets_only(server):
    fetch("humantracker")
    assert {token for _, token in server.asked} == {"Bearer made-up"}
    fetch("twist2")
    assert server.asked[-1][1] is None


def test_the_hub_token_stays_home_if_the_user_says_so(server, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    fetch("humantracker")
    assert {token for _, token in server.asked} == {None}


def test_list_shows_what_is_cached_without_the_network(server):
    fetch("twist2")
    fetch("humantracker")
    server.asked.clear()
    out = subprocess.check_output([sys.executable, "-m", "mjx_eval", "list"], text=True)
    rows = {line.split()[0]: line.split() for line in out.splitlines()[2 : 2 + len(CATALOGUE)]}
    assert list(rows) == list(CATALOGUE) and not server.asked
    assert rows["twist2"][-3:] == ["MIT", "1.0", "MB"] and rows["gmt"][-1] == "no"
    assert "cc-by-4.0" in rows["humantracker"] and OLD in out


def test_a_newer_record_is_refused_by_name(server, cli):
    (fetch("preferences") / "fetched.json").write_text('{"format_version": 2}')
    code, _, err = cli("fetch", "preferences")
    assert code == 2 and "format version 2" in err
