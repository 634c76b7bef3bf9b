"""Measures the chosen cells, then prints every stored result as Markdown."""

import argparse
import shutil
import sys
from pathlib import Path

from benchmarks import beside, peer, report
from benchmarks.cells import DEFAULT, FOLDER, RELEASE, TOOLS, TUNED, Cell
from benchmarks.isolation import leave_the_network
from benchmarks.processes import Failed
from benchmarks.results import Results
from benchmarks.runner import Runner
from benchmarks.sections import HUGE, LARGE, REPEATED, SECTIONS, SMALL, measured_as
from benchmarks.workload import OFFERS


def main() -> int:
    options = _parse()
    FOLDER.mkdir(parents=True, exist_ok=True)
    if options.beside:
        _prepare(with_peer=False)
        size = options.sizes[0] if len(options.sizes) == 1 else LARGE
        try:
            print(beside.compare(options.beside, list(options.clouds), size, options.runs))
        except Failed as failure:
            sys.exit(str(failure))
        return 0
    try:
        results = Results(options.results)
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot use {options.results}: {error}")
    runner = Runner(results, resume=options.resume)
    if not options.report:
        wanted = _chosen(options)
        _prepare(with_peer=any(cell.tool in (DEFAULT, TUNED) for cell in wanted))
        runner.run(wanted, side_by_side=options.side_by_side)
    if not results.by_cell:
        sys.exit(f"There are no results in {options.results}.")
    print(report.render(results))
    return 1 if runner.failures else 0


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    add("--tools", nargs="+", choices=(*TOOLS, RELEASE), default=TOOLS, help="default and tuned are the peer")
    add("--clouds", nargs="+", choices=OFFERS, default=OFFERS)
    add("--sizes", nargs="+", type=int, choices=(SMALL, LARGE, HUGE), default=(SMALL, LARGE, HUGE))
    add("--runs", type=int, default=3, help=f"of each cell of {REPEATED} (default 3); the others run once")
    add("--side-by-side", action="store_true", help="overlap the default peer's runs, and the untimed ones")
    add("--resume", action="store_true", help="keep the chosen cells' good runs, and add the missing ones")
    add(
        "--beside", metavar="REVISION", help="only compare with a revision; takes --clouds, --runs and a size"
    )
    add("--report", action="store_true", help="measure nothing")
    add("--results", type=Path, default=FOLDER / "results.json", metavar="FILE")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if not options.results.parent.is_dir() and options.results.parent != FOLDER:
        parser.error(f"there is no folder {options.results.parent}")
    return options


def _chosen(options: argparse.Namespace) -> dict[Cell, int]:
    def is_chosen(cell: Cell) -> bool:
        in_place = cell.cloud == "all" or (cell.cloud in options.clouds and cell.size in options.sizes)
        return in_place and cell.tool in options.tools

    wanted = {
        measured_as(cell): options.runs if name == REPEATED else 1
        for name in options.sections
        for cell in SECTIONS[name]
        if is_chosen(cell)
    }
    return wanted or sys.exit("These sections have no cell for those tools, clouds and sizes.")


def _prepare(*, with_peer: bool) -> None:
    installing = with_peer and not peer.installed()
    needs = {"ip": True, "git": True, "openssl": with_peer, "micromamba": installing}
    if missing := [program for program, needed in needs.items() if needed and not shutil.which(program)]:
        sys.exit(f"The benchmark needs {' and '.join(missing)} on the PATH.")
    if installing:
        print(f"Installing the peer in {peer.PREFIX}.", file=sys.stderr)
        peer.install()
    try:
        leave_the_network()
    except OSError as error:
        sys.exit(f"The benchmark runs only in a network namespace of its own, and cannot make one: {error}")


if __name__ == "__main__":
    sys.exit(main())
