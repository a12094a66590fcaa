"""The command line: chooses scenarios, plays them, and reports."""

import argparse
import os
import signal
import sys
import textwrap
import time
from fnmatch import fnmatchcase
from pathlib import Path

from .failure import Failure
from .prof import Mode, Prof
from .programs import TARGET
from .registry import SCENARIOS, Scenario
from .stage import Stage, scratch_folder


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    chosen = _choose(parser, options)
    if options.list:
        for scenario in chosen:
            print(scenario.name)
        return 0
    if os.geteuid() != 0:
        print("skipped: the scenarios need root")
        return 1 if os.environ.get("CI") == "true" else 0
    if not options.prof.is_file():
        parser.error(f"{options.prof} is missing: build prof, or give --prof")

    # Unwinding ends the servers and removes their folders.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    os.umask(0o022)
    passes = [(scenario, mode) for scenario in chosen for mode in scenario.modes]
    passes = [(scenario, mode) for scenario, mode in passes if mode is Mode.LIVE or not options.live]
    with scratch_folder() as shared:
        failed = [
            f"{scenario.name} ({mode.value}): {report}"
            for scenario, mode in passes
            if (report := _play(scenario, mode, options.prof.resolve(), shared, options.show))
        ]
    print(f"\n{len(passes) - len(failed)} of {len(passes)} passed")
    # The reports come last, since a long log is often cut to its end.
    for report in failed:
        print(f"\nfailed: {report}")
    return 1 if failed else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Check prof's answers on planted causes.")
    prof = os.environ.get("PROF") or TARGET / "debug/prof"
    parser.add_argument("--prof", type=Path, default=prof, metavar="PATH", help="the prof to test")
    parser.add_argument("--quick", action="store_true", help="run only the subset for CI")
    parser.add_argument("--show", action="store_true", help="print prof's answers")
    parser.add_argument("--live", action="store_true", help="leave out the passes from recordings")
    parser.add_argument("--list", action="store_true", help="print the names, and run nothing")
    parser.add_argument("globs", nargs="*", metavar="NAME-GLOB", help="run only these scenarios")
    return parser


def _choose(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Scenario]:
    offered = [scenario for scenario in SCENARIOS if scenario.quick or not options.quick]
    offered = [scenario for scenario in offered if options.globs or not scenario.is_long]
    chosen: dict[str, Scenario] = {}
    for glob in options.globs or ["*"]:
        matches = {each.name: each for each in offered if fnmatchcase(each.name, glob)}
        if not matches:
            parser.error(f"no scenario matches {glob!r}")
        chosen |= matches
    return [chosen[name] for name in sorted(chosen)]


def _play(scenario: Scenario, mode: Mode, path: Path, shared: Path, show: bool) -> str | None:
    """Returns, if the scenario failed, the reason and prof's answers."""
    start, reason = time.monotonic(), None
    with Stage(shared) as stage:
        prof = Prof(path, mode, stage)
        try:
            scenario.play(stage, prof)
        except (Failure, OSError) as failure:
            reason = str(failure)
    seconds = time.monotonic() - start
    print(f"{'ok' if reason is None else 'FAIL':4}  {scenario.name:42} {mode.value:8} {seconds:4.1f} s")
    answers = [textwrap.indent(answer.text, "      | ", lambda _: True) for answer in prof.answers]
    if reason is not None:
        print(textwrap.indent(reason, "      "))
    elif show:
        print(*answers, sep="\n\n", end="\n\n")
    sys.stdout.flush()
    return None if reason is None else "\n".join([reason, *answers])
