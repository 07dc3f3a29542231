"""Set up .venv if need be, then run: python scripts/dev.py TASK

The tasks are: demo, test [PYTEST ARGUMENTS], lint, wheels
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BIN = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def run(program: str, *arguments: object, **options: object) -> None:
    command = [str(BIN / program), *map(str, arguments)]
    if status := subprocess.run(command, **{"cwd": ROOT, **options}).returncode:
        sys.exit(status)


def set_up() -> None:
    stamp = BIN.parent / "encore-installed"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if not stamp.exists() or stamp.read_text() != wanted:
        print("Installing into .venv; the first time, torch makes this take a few minutes.")
        venv.create(BIN.parent, with_pip=True)
        run("python", "-m", "pip", "install", "--quiet", "--editable", ".[dev]")
        stamp.write_text(wanted)


def demo() -> None:
    folder = ROOT / "demo"
    shutil.rmtree(folder / "store", ignore_errors=True)
    folder.mkdir(exist_ok=True)
    sample = "import skimage; skimage.io.imsave('astronaut.png', skimage.data.astronaut())"
    run("python", "-c", sample, cwd=folder)
    for _ in range(2):
        arguments = ("astronaut.png", "-o", "astronaut-x2.png", "--cache-dir", "store")
        run("encore", "upscale", *arguments, cwd=folder)
    print(f"The result is {folder / 'astronaut-x2.png'}")


def test() -> None:
    run("pytest", *sys.argv[2:])


def wheels() -> None:
    run("python", "scripts/check_wheels.py")


def lint() -> None:
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    # Both tools need the package under its installed name, whatever this folder is called.
    with tempfile.TemporaryDirectory() as folder:
        skipped = shutil.ignore_patterns(".*", "tests", "benchmarks", "scripts", "build", "demo")
        shutil.copytree(ROOT, Path(folder, "encore_cache"), ignore=skipped)
        settings = ROOT / "pyproject.toml"
        cache = ("--cache-dir", ROOT / ".mypy_cache")
        run("mypy", "--config-file", settings, *cache, "-p", "encore_cache", cwd=folder)
        run("lint-imports", "--config", settings, "--no-cache", cwd=folder)


if __name__ == "__main__":
    task = {"demo": demo, "test": test, "lint": lint, "wheels": wheels}.get("".join(sys.argv[1:2]))
    if task is None:
        sys.exit(__doc__)
    set_up()
    task()
