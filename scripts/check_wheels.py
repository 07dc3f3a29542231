"""Check that Encore installs on any ComfyUI without a compiler: python scripts/check_wheels.py

It asks the package index, and installs nothing. Each requirement, with all that it needs in turn,
must be a wheel on every system and Python below. And what Encore adds to the host must make no
demand on the host's own libraries, or pip could replace those.
"""

import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REQUIREMENTS = Path(__file__).resolve().parents[1] / "requirements.txt"
SYSTEMS = ("x86_64-pc-windows-msvc", "aarch64-apple-darwin", "x86_64-manylinux_2_28")
PYTHONS = ("3.10", "3.11", "3.12", "3.13")
# What ComfyUI itself installs. Encore's other requirements may depend on none of these.
HOSTS_OWN = (
    "av",
    "filelock",
    "numpy",
    "pillow",
    "psutil",
    "safetensors",
    "spandrel",
    "torch",
    "tqdm",
)


def resolve(requirements: list[str], system: str, python: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--only-binary", ":all:"]
    command += ["--python-platform", system, "--python-version", python, "--python", sys.executable]
    command += ["--no-header", "--no-annotate", "--quiet"]
    environ = {**os.environ, "MACOSX_DEPLOYMENT_TARGET": "14.0", "UV_NATIVE_TLS": "true"}
    text = "\n".join(requirements)
    return subprocess.run(command, input=text, env=environ, capture_output=True, text=True)


def problem(system: str, python: str) -> str | None:
    requirements = REQUIREMENTS.read_text().split()
    added = [name for name in requirements if name not in HOSTS_OWN]
    for names in (requirements, added):
        if (done := resolve(names, system, python)).returncode:
            return done.stderr
    if touched := {line.partition("==")[0] for line in done.stdout.split()}.intersection(HOSTS_OWN):
        return f"What Encore adds has its own demands on {', '.join(sorted(touched))}."
    return None


if __name__ == "__main__":
    targets = list(itertools.product(SYSTEMS, PYTHONS))
    with ThreadPoolExecutor(2) as pool:
        problems = list(pool.map(lambda target: problem(*target), targets))
    for (system, python), found in zip(targets, problems, strict=True):
        print(f"{system}, Python {python}: {found or 'all wheels'}")
    sys.exit(any(problems))
