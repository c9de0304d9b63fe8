import contextlib
import json
import re
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from browser import chromium, visit
from made_up_pairs import record, window, write_pairs

from mjx_eval import InputError
from mjx_eval.preferences import labelling
from mjx_eval.preferences.label_server import LabelServer
from mjx_eval.preferences.labelling import Labelling
from mjx_eval.scorer.pairs.pair_set import PairSet
from mjx_eval.scorer.pairs.votes import Vote, agreements, append_votes
from mjx_eval.viz.replay.script import pack

STILL = pack(np.tile([0, 0, 0.78, 1] + [0] * 32, (30, 1)))


def unlabelled(folder, count, stored=None):
    """In each pair the first candidate stands still and the second shakes."""
    both = [window(30, shake, np.random.default_rng(0)) for shake in (0, 0.5)]
    records = [record(f"p{i}", f"m{i}", both, stored if i == 0 else None) for i in range(count)]
    return write_pairs(folder, records[:-1], records[-1:])


def choices(folder):
    return [pair.choice for pair in PairSet.load(folder).pairs]


@contextlib.contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def post(url, headers=(), **request):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(
            urllib.request.Request(url, json.dumps(request).encode(), dict(headers))
        ) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def test_sides_are_shuffled_names_hidden_and_a_vote_goes_to_the_candidate_shown(tmp_path):
    desk, answers = Labelling(PairSet.load(unlabelled(tmp_path, 24)), 3), []
    state = desk.show("Ann")
    while state["pair"]:
        assert not re.search("alpha|omega", json.dumps(state)) and state["reference"] == STILL
        answers.append("left" if state["left"] == STILL else "right")
        state = desk.vote("Ann", state["pair"], answers[-1])
    assert 6 <= answers.count("left") <= 18
    assert choices(tmp_path) == ["first"] * 24


def test_judges_share_the_work_when_one_vote_is_enough(tmp_path):
    desk = Labelling(PairSet.load(unlabelled(tmp_path, 2)), 1)
    mine, theirs = desk.show("Ann")["pair"], desk.show("Bo")["pair"]
    assert mine != theirs
    desk.vote("Ann", mine, "similar")
    assert desk.vote("Bo", theirs, "similar")["pair"] is None
    assert desk.judge_named(" ann ") == "Ann"
    for name in ("", "Rule", "x" * 41, "a\x1b[2J"):
        with pytest.raises(InputError, match="name"):
            desk.judge_named(name)


def test_a_stored_label_stands_then_the_majority_decides_and_only_then_the_rule(cli, tmp_path):
    cast = {
        "Ann": ["first", "first", "first", None, None],
        "Bo": ["first", "second", "second", None, None],
        "Cy": [None, "second", None, None, None],
        "rule": ["first", "first", "first", "similar", None],
    }
    unlabelled(tmp_path, 5, stored=1)
    append_votes(tmp_path, [Vote(j, f"p{i}", c) for j in cast for i, c in enumerate(cast[j])])
    assert choices(tmp_path) == ["second", "second", None, "similar", None]
    out = cli("scorer", "label", tmp_path, "--status")[1]
    assert "1 stored in the dataset, 1 from judges, 1 rule-made" in out
    assert re.search(r"train +2 +1 +0 +1 +0", out) and re.search(r"Ann and Bo +3 +33.3", out)


def test_kappa_matches_a_case_worked_out_by_hand():
    # They agree on 35 of 50. By chance it would be 0.5 x 0.6 + 0.5 x 0.4, so (0.7 - 0.5) / 0.5.
    ann = ["first"] * 25 + ["second"] * 25
    bo = ["first"] * 20 + ["second"] * 5 + ["first"] * 10 + ["second"] * 15
    (found,) = agreements({"Ann": dict(enumerate(ann)), "Bo": dict(enumerate(bo)), "Cy": {}})
    assert found[1:] == pytest.approx((50, 0.7, 0.4))


@pytest.mark.parametrize(("cut", "second"), [(1, "second"), (9, None)])
def test_a_journal_that_was_cut_short_keeps_every_whole_vote(tmp_path, cut, second):
    journal = unlabelled(tmp_path, 3) / "labels.jsonl"
    append_votes(tmp_path, [Vote("Ann", "p0", "first"), Vote("Ann", "p1", "second")])
    journal.write_bytes(journal.read_bytes()[:-cut])
    assert choices(tmp_path) == ["first", second, None]
    append_votes(tmp_path, [Vote("Ann", "p2", "similar")])
    assert choices(tmp_path) == ["first", second, "similar"]


def test_one_judge_has_one_vote_however_joined_journals_spell_the_name(tmp_path):
    names = {"Ren\u00e9": "first", " rene\u0301": "first", "Bo": "second"}
    append_votes(unlabelled(tmp_path, 2), [Vote(name, "p0", names[name]) for name in names])
    assert choices(tmp_path) == [None, None]


def test_votes_on_other_pairs_are_refused_by_line(tmp_path):
    append_votes(unlabelled(tmp_path, 2), [Vote("Ann", "p0", "first"), Vote("Ann", "q", "first")])
    with pytest.raises(InputError, match=r"line 2 of .*labels.jsonl .* no pair q"):
        PairSet.load(tmp_path)


def test_only_the_pages_own_requests_count(tmp_path):
    with serving(LabelServer(PairSet.load(unlabelled(tmp_path, 2)))) as server:
        assert server.server_address[0] == "127.0.0.1"
        vote, url = {"judge": "Ann", "pair": "p0", "answer": "similar"}, server.url + "vote"
        assert post(url.replace(server.secret, "guess"), **vote) == 403
        assert post(url, {"Origin": "null"}, **vote) == 403
        assert post(url, **vote | {"pair": "p9"}) == post(url, **vote | {"answer": "up"}) == 400
        assert choices(tmp_path) == [None, None]
        assert post(url, **vote)["done"] == 1


def test_a_vote_survives_a_kill_and_can_still_be_undone(tmp_path):
    command = [sys.executable, "-m", "mjx_eval", "scorer", "label", unlabelled(tmp_path, 2)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[1]
            post(url + "vote", judge="Ann", pair="p1", answer="cannot_compare")
        finally:
            server.kill()
    assert choices(tmp_path) == [None, "bad_traj"]
    assert Labelling(PairSet.load(tmp_path), 3).undo("Ann")["pair"] == "p1"
    assert choices(tmp_path) == [None, None]


def test_a_judge_labels_with_the_keys_in_a_browser(browser, tmp_path, monkeypatch):
    def wait_for(done):
        page.get_by_text(f"<b>Ann</b>: {done} done").wait_for()

    def full_disk(*_):
        raise OSError("No space left on device")

    server = LabelServer(PairSet.load(unlabelled(tmp_path, 4)))
    with serving(server), visit(browser, server.url) as page:
        page.fill("#name", "<b>Ann</b>")
        page.keyboard.press("Enter")
        wait_for(0)
        assert "without falling" in page.inner_text("ol li >> nth=0")
        page.keyboard.press(" ")
        canvases = "[...document.querySelectorAll('canvas')].map((canvas) => canvas.toDataURL())"
        before, after = (page.evaluate(f"replay.seek({n}), {canvases}") for n in (3, 4))
        moving = [a != b for a, b in zip(before, after, strict=True)]
        assert moving in ([True, False, False], [False, False, True])
        for done, key in enumerate(["ArrowRight" if moving[0] else "ArrowLeft", "s", "x"], start=1):
            page.keyboard.press(key)
            wait_for(done)
        assert set(choices(tmp_path)) == {"first", "similar", "bad_traj", None}
        page.keyboard.press("u")
        wait_for(2)
        page.reload()
        wait_for(2)
        monkeypatch.setattr(labelling, "append_votes", full_disk)
        page.keyboard.press("a")
        page.get_by_text("No space left").wait_for()
        wait_for(2)
        assert sorted(filter(None, choices(tmp_path))) == ["first", "similar"]


def test_another_sites_page_cannot_vote_even_if_it_knows_the_link(browser, tmp_path):
    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    server = LabelServer(PairSet.load(unlabelled(tmp_path, 2)))
    other = ThreadingHTTPServer(("127.0.0.1", 0), OtherSite)
    with serving(server), serving(other), browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        request = {"judge": "Eve", "pair": "p0", "answer": "left"}
        with page.expect_response(server.url + "vote") as answer:
            page.evaluate(
                "([url, body]) => void fetch(url, { method: 'POST', mode: 'no-cors', body })",
                [server.url + "vote", json.dumps(request)],
            )
        assert answer.value.status == 403
    assert choices(tmp_path) == [None, None]
