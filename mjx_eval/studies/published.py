"""The HumanTracker benchmark's published figures, and which runs may be set beside them."""

from itertools import product

from mjx_eval.data.clip import FAMILIES
from mjx_eval.data.downloads.catalogue import CATALOGUE
from mjx_eval.results.provenance import ProtocolRecord
from mjx_eval.results.run import Results
from mjx_eval.scorer.labels import PUBLISHED_LABEL

KEYS = ("success_rate", "MPJPE", "score")
# In the units of tables: the most by which the authors' own second run differs from their first.
SPREAD = dict(zip(KEYS, (1.5, 0.003, 0.5), strict=True))

_SPLIT_CLIPS = dict(zip(FAMILIES, (974, 268, 1094, 164), strict=True))
_SPLIT_FRAMES = 2_687_461
# Table 2 of arXiv 2608.13555, by download, family and key. SONIC 1.1 is from the authors' README.
_TABLE_2 = {
    "gmt":       [17.0, 0.250,  2.4,  36.2, 0.196,  7.0,  81.4, 0.205, 11.7,   0.0, 0.456,  4.0],
    "twist2":    [60.1, 0.105, 10.1,  39.9, 0.112, 16.9,  91.3, 0.111, 28.3,   0.0, 0.341,  4.5],
    "sonic-1.0": [93.8, 0.102, 49.5,  82.1, 0.118, 41.0,  97.6, 0.128, 54.6,  20.1, 0.231, 26.5],
    "sonic-1.1": [94.4, 0.093, 43.6,  84.7, 0.108, 38.5,  97.9, 0.111, 48.9,  13.4, 0.198, 33.9],
    "hgpt":      [94.4, 0.046, 54.7,  86.9, 0.047, 49.2,  97.2, 0.070, 56.8,  32.9, 0.216, 24.9],
}  # fmt: skip
PAPER_TRACKERS = tuple(_TABLE_2)


def is_test_split(run: Results) -> bool:
    """Told by its counts of clips and frames, so a copy from anywhere is recognised."""
    clips = {family: summary.total for family, summary in run.families.items()}
    return clips == _SPLIT_CLIPS and sum(c.total_frames for c in run.clips) == _SPLIT_FRAMES


def published_figures(run: Results) -> dict[tuple[str, str], float]:
    """By family and key, in the units of tables; empty unless the run repeats the paper's."""
    provenance, name = run.provenance, _paper_tracker(run)
    if not name or not is_test_split(run) or provenance.off_protocol:
        return {}
    if provenance.settings.termination != "whole_body" or provenance.protocol != ProtocolRecord():
        return {}
    return {
        (family, key): value
        for (family, key), value in zip(product(FAMILIES, KEYS), _TABLE_2[name], strict=True)
        if key != "score" or run.score_label == PUBLISHED_LABEL
    }


def _paper_tracker(run: Results) -> str | None:
    """Its name, if it ran with the published files: other weights may run under that name too."""
    tracker = run.provenance.tracker
    files = CATALOGUE[tracker.name].source if tracker.name in _TABLE_2 else None
    if isinstance(files, tuple) and {file.digest for file in files} == set(tracker.files.values()):
        return tracker.name if tracker.code_sha256 is None else None
    return None
