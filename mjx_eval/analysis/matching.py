"""Find one clip in several runs."""

from collections import defaultdict
from collections.abc import Sequence

from mjx_eval.results.harness_results import ENGINE as HARNESS
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results


def match_clips(runs: Sequence[Results]) -> list[dict[int, ClipResult]]:
    """Each clip's rows by run number, in the order in which the clips first appear.

    Rows match by family, name and content. The harness keeps only a file's name and length.
    """
    by_file_name = any(run.provenance.engine == HARNESS for run in runs)
    clips: list[dict[int, ClipResult]] = []
    by_name = defaultdict[tuple[str, str], list[dict[int, ClipResult]]](list)
    for number, run in enumerate(runs):
        for clip in run.clips:
            namesakes = by_name[clip.category, clip.file_name if by_file_name else clip.clip]
            open_to_it = (rows for rows in namesakes if number not in rows)
            rows = next(
                (r for r in open_to_it if _may_be_one([clip, *r.values()], by_file_name)), None
            )
            if rows is None:
                rows = {}
                namesakes.append(rows)
                clips.append(rows)
            rows[number] = clip
    return clips


def _may_be_one(rows: Sequence[ClipResult], by_file_name: bool) -> bool:
    # The harness gives no length for a clip on which it raised.
    digests, lengths = {row.sha256 for row in rows}, {row.total_frames for row in rows} - {0}
    return len(digests - {""} if by_file_name else digests) < 2 and len(lengths) < 2
