"""Measures the working tree beside a git revision, in one run, to show what a change costs."""

import statistics
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks import processes, product
from benchmarks.cells import OPERATION_SECONDS, new_folder
from benchmarks.clouds import Clouds
from benchmarks.processes import Finished
from benchmarks.revisions import copy_working_tree, export, prepare
from benchmarks.workload import OFFERS

VERBS = ("apply", "plan", "destroy")


def compare(revision: str, clouds: list[str], size: int, runs: int) -> str:
    """Return a Markdown table of both sides' medians, with their ratios."""
    finished: dict[tuple[str, str, Path], list[Finished]] = defaultdict(list)
    with new_folder() as before, new_folder() as after:
        export(revision, before)
        copy_working_tree(after)
        names = {before: revision, after: "working tree"}
        for code in names:
            prepare(code)
        for turn in range(runs):
            for cloud in clouds:
                for code in (after, before) if turn % 2 else (before, after):
                    for verb, done in _measure(code, cloud, size).items():
                        finished[cloud, verb, code].append(done)
                        print(f"{names[code]}, {verb} on {cloud}: {done.wall:.1f} s", file=sys.stderr)

    rows = [["Cloud", "Command"], ["---"] * 8]
    for unit in ("wall s", "peak MiB"):
        rows[0] += [*(f"{name}: {unit}" for name in names.values()), "Ratio"]
    for cloud in clouds:
        for verb in VERBS:
            rows.append([OFFERS[cloud].title, verb])
            for measure in ("wall", "memory"):
                old, new = (
                    statistics.median(getattr(done, measure) for done in finished[cloud, verb, code])
                    for code in names
                )
                rows[-1] += [f"{old:.1f}", f"{new:.1f}", f"{new / old:.2f}x"]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _measure(code: Path, cloud: str, size: int) -> dict[str, Finished]:
    clouds, finished = Clouds(OPERATION_SECONDS), {}
    with (
        new_folder() as folder,
        product.commands(clouds.sandbox, folder, cloud, size, PYTHONPATH=str(code)) as commands,
    ):
        for verb in VERBS:
            finished[verb] = processes.run(commands[verb]).check()
            clouds.expect(cloud, 0 if verb == "destroy" else size)
            clouds.rest()
    return finished
