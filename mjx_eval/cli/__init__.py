"""The `mjx-eval` command.

A command is a module here with a dataclass `Args`, whose fields are its flags, and `main(args)`.
It imports anything heavy inside `main`, so that `--help` stays quick. A group of commands is a
package with a `COMMANDS` table of its own.
"""

import atexit
import gc
import importlib
import logging
import signal
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from mjx_eval.cli.flags import with_flags
from mjx_eval.support.errors import InputError

COMMANDS = {
    "demo": "Evaluate the built-in trackers on generated clips. Needs no files.",
    "run": "Evaluate a tracker on clips.",
    "leaderboard": "Evaluate several trackers on the same clips.",
    "sweep": "Evaluate a grid of gains, disturbances or checkpoints at once.",
    "compare": "Say whether one run is better than another.",
    "report": "Write a web page with plots and replays of runs.",
    "render": "Make videos of a run's clips.",
    "verify": "Check an accelerator's run against C MuJoCo.",
    "rescore": "Apply another scorer or failure rule to saved rollouts.",
    "check": "List the defects of motion files, and what they cover.",
    "convert": "Write motion files in the benchmark's layout.",
    "split": "Split clips into a training and a test set.",
    "inspect": "Show a tracker's observation layout.",
    "fetch": "Download weights or datasets into the cache.",
    "list": "Show what can be fetched, and what is cached.",
    "scorer": "Make pairs, label them, and train and validate a HumanScore model.",
    "plausibility": "Score how humanly possible motions are.",
    "prompts": "Write text prompts that test a video generator's humans.",
}


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        # Importing and tracing make millions of lasting objects, and searching them for garbage,
        # as they come and again at exit, slows a short run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    log = logging.getLogger("mjx_eval")
    log.setLevel(logging.INFO)
    log.addHandler(handler := _Notes())
    log.propagate = False  # MJX gives the root logger a handler, which would repeat each line
    # A machine that is pre-empted sends SIGTERM first, which leaves time for partial results.
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        command, arguments = parse(sys.argv[1:] if argv is None else argv)
        return 0 if arguments is None else command.main(arguments) or 0
    except (InputError, OSError) as error:
        # Only a list of problems takes more than one line.
        message = str(error) if "\n- " in str(error) else " ".join(str(error).split())
        print(f"mjx-eval: {with_flags(message)}", file=sys.stderr)
        return 2
    except SystemExit as stop:  # tyro has printed the help, or what is wrong with the flags
        return int(stop.code or 0)
    except KeyboardInterrupt:
        print("mjx-eval: interrupted", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
        log.propagate = True
        signal.signal(signal.SIGTERM, on_terminate)


class _Notes(logging.Handler):
    """Looks up stderr each time, since a progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(with_flags(record.getMessage()), file=sys.stderr)


def parse(words: Sequence[str]) -> tuple[Any, Any]:
    """The command's module and its `Args`; None for those if only help was asked for."""
    module, program = sys.modules[__name__], "mjx-eval"
    while hasattr(module, "COMMANDS"):
        name, *words = words or ["--help"]
        if name == "--version":
            print(metadata.version("mjx-eval"))
            return module, None
        if name in ("-h", "--help"):
            print(f"usage: {program} COMMAND [options]    (COMMAND --help lists them)\n")
            print("\n".join(f"  {key:14}{summary}" for key, summary in module.COMMANDS.items()))
            return module, None
        if name not in module.COMMANDS:
            raise InputError(f"unknown command {name!r}; choose from {', '.join(module.COMMANDS)}")
        module, program = importlib.import_module(f"{module.__name__}.{name}"), f"{program} {name}"
    import tyro

    # tyro would catch what the arguments' own checks raise, so those wait until it is done.
    body = {"__doc__": module.Args.__doc__, "__post_init__": lambda self: None}
    unchecked, config = type("Args", (module.Args,), body), (tyro.conf.FlagCreatePairsOff,)
    return module, module.Args(**vars(tyro.cli(unchecked, prog=program, args=words, config=config)))
