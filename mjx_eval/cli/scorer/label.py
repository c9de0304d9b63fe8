import contextlib
from dataclasses import dataclass
from pathlib import Path

from mjx_eval.cli.scorer.pair_options import PairOptions


@dataclass(frozen=True, kw_only=True)
class Args(PairOptions):
    """Label pairs on a local web page until Ctrl+C, then report the judges' agreement."""

    host: str = "127.0.0.1"
    """The address to listen on. Any other lets everyone who has the link vote."""
    port: int = 0
    """By default, any free one."""
    votes: int = 3
    """A pair is offered until this many judges have voted on it. With 1 they share the work."""
    rule: bool = False
    """No page: label by a written rule. Its labels count only where no judge has voted."""
    status: bool = False
    """No page: only report."""
    publish: Path | None = None
    """No page: copy the labelled pairs to this new folder, with the labels in the shards."""


def main(args: Args) -> None:
    from mjx_eval.cli.console import progress_bar, show
    from mjx_eval.preferences.status import status_tables
    from mjx_eval.scorer.pairs.pair_set import PairSet

    pairs = PairSet.load(args.pairs)
    if args.rule:
        from mjx_eval.preferences.rule import label_by_rule

        with progress_bar("rule", "pairs") as progress:
            pairs = label_by_rule(pairs, progress=progress)
    elif not args.status and not args.publish:
        from mjx_eval.preferences.label_server import LabelServer

        server = LabelServer(pairs, args.host, args.port, args.votes)
        with server, contextlib.suppress(KeyboardInterrupt):
            print(f"Open {server.url} and press Ctrl+C here when done", flush=True)
            server.serve_forever()
        pairs = PairSet.load(pairs.folder)
    show(*status_tables(pairs))
    if args.publish:
        show(f"{pairs.publish(args.publish)} labelled pairs are in {args.publish}")
