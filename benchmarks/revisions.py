"""Put the code of a git revision, or of the working tree, in a folder that a command can run from."""

import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from benchmarks import processes, product
from benchmarks.processes import Command, Failed

APP_FILES = ("function_app.py", "host.json", "functions", "orchestrators", "activities", "capkeeper")


def export(revision: str, folder: Path) -> None:
    command = ["git", "archive", "--end-of-options", revision, *APP_FILES]
    done = subprocess.run(command, cwd=product.APP, capture_output=True)
    if done.returncode:
        raise Failed(f"Cannot export {revision}: {done.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")


def copy_working_tree(folder: Path) -> None:
    for name in APP_FILES:
        if (source := product.APP / name).is_dir():
            shutil.copytree(source, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(source, folder)


def prepare(code: Path) -> None:
    """Compile the code, and make sure that it wins over the installed package."""

    def python(*arguments: str) -> str:
        command = Command([sys.executable, "-P", *arguments], code, {"PYTHONPATH": str(code)})
        return processes.run(command).check().stdout.strip()

    python("-m", "compileall", "-q", str(code))
    loaded = python("-c", "import capkeeper; print(capkeeper.__file__)")
    if not Path(loaded).is_relative_to(code):
        raise Failed(f"Python loads {loaded}, not the copy in {code}.")
