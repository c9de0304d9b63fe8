from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Args:
    """Print, as CSV, text prompts whose videos `mjx-eval plausibility` can score."""

    scene: str | None = None
    """The opening sentence, in place of a plain studio."""


def main(args: Args) -> None:
    from mjx_eval.scorer.plausibility.prompts import Prompt, video_prompts
    from mjx_eval.support.tables import csv_text

    print(csv_text(Prompt._fields, video_prompts(args.scene)).replace("\r\n", "\n"), end="")
