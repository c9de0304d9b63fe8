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
from browser import visit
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


@contextlib.contextmanager
def judging(browser, server, name, **options):
    """A judge's page, whose clock moves only when the test moves it."""
    with visit(browser, server.url, **options) as page:
        page.clock.install(time=0)
        page.clock.pause_at(3600)
        page.fill("#name", name)
        page.keyboard.press("Enter")
        page.get_by_text(" done, ").wait_for()
        yield page


def press(page, key, done):
    """Look at the pair for a second, press the key, and wait until `done` votes are counted."""
    page.clock.fast_forward(1000)
    page.keyboard.press(key)
    page.get_by_text(f": {done} done").wait_for()


def key_for_the_still_robot(page):
    canvases = "[...document.querySelectorAll('canvas')].map((canvas) => canvas.toDataURL())"
    before, after = (page.evaluate(f"replay.seek({n}), {canvases}") for n in (3, 4))
    moving = [a != b for a, b in zip(before, after, strict=True)]
    assert moving in ([True, False, False], [False, False, True])
    return "d" if moving[0] else "a"


def requests_of(page):
    """A function that lists the actions which the page has asked for from now on."""
    page.evaluate(
        """() => {
          const send = fetch;
          window.asked = [];
          window.fetch = (action, options) => (asked.push(action), send(action, options));
        }"""
    )
    return lambda: page.evaluate("asked")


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
    assert Labelling(PairSet.load(tmp_path), 3).undo("Ann", "p1")["pair"] == "p1"
    assert choices(tmp_path) == [None, None]


def test_a_judge_labels_with_the_keys_and_is_told_what_was_saved(browser, tmp_path):
    server = LabelServer(PairSet.load(unlabelled(tmp_path, 4)))
    with serving(server), judging(browser, server, "<b>Ann</b>") as page:
        assert "without falling" in page.inner_text("ol li >> nth=0")
        press(page, key := key_for_the_still_robot(page), done=1)
        side = {"a": "Left", "d": "Right"}[key]
        assert page.inner_text("#receipt") == f"Saved vote 1: {side} is better"
        press(page, "s", done=2)
        press(page, "x", done=3)
        assert set(choices(tmp_path)) == {"first", "similar", "bad_traj", None}
        press(page, "u", done=2)
        assert page.inner_text("#receipt") == "Took back vote 3: Cannot compare"
        page.reload()
        page.get_by_text("<b>Ann</b>: 2 done").wait_for()
        press(page, "u", done=1)
        press(page, "u", done=0)
        assert page.inner_text("#receipt") == f"Took back vote 1: {side} is better"
        assert choices(tmp_path) == [None] * 4


def test_a_double_click_or_a_double_press_is_one_vote(browser, tmp_path):
    server = LabelServer(PairSet.load(unlabelled(tmp_path, 4)))
    with serving(server), judging(browser, server, "Ann") as page:
        asked = requests_of(page)
        page.clock.fast_forward(1000)
        page.hover("[data-answer=similar]")
        page.mouse.down(), page.mouse.up()
        page.get_by_text("1 done").wait_for()
        page.keyboard.press("s")
        page.clock.fast_forward(1000)  # however slow the system lets a double-click be
        page.mouse.down(click_count=2), page.mouse.up(click_count=2)
        assert asked() == ["vote"]
        page.focus("[data-answer=similar]")
        page.keyboard.down("Enter")
        page.get_by_text("2 done").wait_for()
        page.clock.fast_forward(1000)
        page.focus("[data-answer=similar]")
        page.keyboard.down("Enter")  # still held
        assert asked() == ["vote", "vote"]


def test_arrows_step_and_never_vote_and_letters_vote_after_the_speed_menu(browser, tmp_path):
    server = LabelServer(PairSet.load(unlabelled(tmp_path, 2)))
    with serving(server), judging(browser, server, "Ann") as page:
        asked = requests_of(page)
        page.clock.fast_forward(1000)
        page.evaluate("replay.seek(5)")
        for key in ("Right", "Right", "Left", "Down", "Up"):
            page.keyboard.press(f"Arrow{key}")
        assert page.evaluate("[replay.frame, replay.playing]") == [6, False]
        page.get_by_label("Speed").focus()
        page.keyboard.press("ArrowRight")
        assert page.evaluate("replay.frame") == 7 and asked() == []
        press(page, "s", done=1)
        assert asked() == ["vote"]


def test_a_vote_goes_to_the_side_shown_under_any_spelling_of_the_name(browser, tmp_path):
    server = LabelServer(PairSet.load(unlabelled(tmp_path, 4)))
    spellings = ["Sam", "SAM", "sAm", "saM", "SAm", "sAM", "SaM", "sam"]
    desk = Labelling(PairSet.load(tmp_path), 3)
    assert len({desk.show(name, "p0")["left"] == STILL for name in spellings}) == 1
    with (
        serving(server),
        judging(browser, server, "sam") as one,
        judging(browser, server, "Sam") as other,
    ):
        for page in (one, other):
            press(page, key_for_the_still_robot(page), done=1)
            assert list(filter(None, choices(tmp_path))) == ["first"]


def test_an_undo_whose_reply_was_lost_takes_back_one_vote(browser, tmp_path):
    def lose_the_reply(route):
        post(route.request.url, **json.loads(route.request.post_data))
        route.abort()

    append_votes(unlabelled(tmp_path, 3), [Vote("Ann", key, "similar") for key in ("p0", "p1")])
    server = LabelServer(PairSet.load(tmp_path))
    with serving(server), judging(browser, server, "Ann") as page:
        page.route("**/undo", lose_the_reply, times=1)
        press(page, "u", done=2)
        page.get_by_text("does not answer").wait_for()
        assert page.locator("#answers button:enabled").count() == 0
        page.get_by_text("Try again", exact=True).click()
        page.get_by_text("1 done").wait_for()
        assert choices(tmp_path) == ["similar", None, None]
        assert page.is_hidden("#problem")


def test_a_damaged_pair_is_left_out_and_the_vote_before_it_is_saved(browser, tmp_path, caplog):
    both = [window(30, shake, np.random.default_rng(0)) for shake in (0, 0.5)]
    records = [record(f"p{i}", f"m{i}", both, None) for i in range(3)]
    second = sorted(records, key=lambda row: labelling._scrambled(row["record_id"]))[1]
    second["candidate_1_npz"] = b"cut short"
    server = LabelServer(PairSet.load(write_pairs(tmp_path, records[:2], records[2:])))
    with serving(server), judging(browser, server, "Ann") as page:
        press(page, "s", done=1)
        assert page.inner_text("#receipt") == "Saved vote 1: Similar" and page.is_hidden("#problem")
        assert "left out: 1." in page.inner_text("#damaged")
        press(page, "s", done=2)
        assert page.is_visible("#finished")
    assert choices(tmp_path) == [None if row is second else "similar" for row in records]
    assert f"pair {second['record_id']} is left out" in caplog.text


def test_the_last_pair_goes_to_one_judge_until_they_walk_away(browser, tmp_path, monkeypatch):
    append_votes(unlabelled(tmp_path, 2), [Vote("Ann", "p0", "similar")])
    server = LabelServer(PairSet.load(tmp_path), votes=1)
    with serving(server):
        assert post(server.url + "show", judge="Ann")["pair"] == "p1"
        with judging(browser, server, "Bo") as page:
            assert page.is_visible("#taken") and page.is_hidden("#finished")
            assert page.is_hidden("#replay")
            monkeypatch.setattr(labelling, "_HOLD_SECONDS", 0)
            page.get_by_text("Look again").click()
            page.locator("#taken").wait_for(state="hidden")
            press(page, "x", done=1)
    assert choices(tmp_path) == ["similar", "bad_traj"]


def test_a_tie_is_offered_to_another_judge(browser, tmp_path):
    votes = [Vote("Ann", "p0", "similar"), Vote("Ann", "p1", "similar"), Vote("Bo", "p1", "first")]
    append_votes(unlabelled(tmp_path, 2), votes)
    server = LabelServer(PairSet.load(tmp_path), votes=1)
    with serving(server), judging(browser, server, "Cy") as page:
        assert page.inner_text("#count") == "Cy: 0 done, 1 to go"
        press(page, "s", done=1)
        assert post(server.url + "show", judge="Di")["waiting"] == 0
    assert choices(tmp_path) == ["similar", "similar"]


def test_an_error_is_in_view_on_a_scrolled_page(browser, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    server = LabelServer(PairSet.load(unlabelled(tmp_path, 2)))
    small = {"width": 500, "height": 400}
    with serving(server), judging(browser, server, "Ann", viewport=small) as page:
        with monkeypatch.context() as patch:
            patch.setattr(labelling, "append_votes", full_disk)
            page.evaluate("scrollTo(0, 9999)")
            press(page, "s", done=0)
            page.get_by_text("No space left").wait_for()
        box = page.locator("#problem").bounding_box()
        assert page.evaluate("scrollY") > 200 and 0 <= box["y"] <= 400 - box["height"]
        assert page.inner_text("#receipt") == "" and choices(tmp_path) == [None, None]
        press(page, "s", done=1)


def test_a_server_that_hangs_times_out(browser, tmp_path):
    server = LabelServer(PairSet.load(unlabelled(tmp_path, 3)))
    with serving(server), judging(browser, server, "Ann") as page:
        with server.lock:
            press(page, "s", done=0)
            page.clock.fast_forward(15_000)
            page.get_by_text("does not answer").wait_for()
        page.get_by_text("Try again", exact=True).click()
        page.get_by_text("Saved vote 1").wait_for()
    assert list(filter(None, choices(tmp_path))) == ["similar"]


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
