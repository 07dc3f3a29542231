import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
import zipfile

from support.comfy import STARTER
from support.material import ROOT


def test_requirements_txt_is_pyprojects_dependencies():
    block = re.search(
        r"^dependencies = \[(.*?)^\]", (ROOT / "pyproject.toml").read_text(), re.S | re.M
    )
    assert (ROOT / "requirements.txt").read_text().split() == re.findall(r'"(.+)"', block[1])


def test_no_requirement_has_a_bound_that_could_replace_a_library_of_the_hosts():
    for line in (ROOT / "requirements.txt").read_text().split():
        assert re.fullmatch(r"[\w-]+", line)


def test_the_wheel_holds_every_module_and_runs(tmp_path):
    skipped = shutil.ignore_patterns(".*", "tests", "benchmarks", "scripts", "build", "demo")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=skipped)
    modules = {
        f"encore_cache/{path.relative_to(source).as_posix()}" for path in source.rglob("*.py")
    }
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        data = {"encore_cache/locales/zh/main.json", f"encore_cache/models/{STARTER}"}
        assert {*modules, *data} <= set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    (entry,) = next(importlib.metadata.distributions(path=[str(tmp_path / "site")])).entry_points
    assert (entry.name, entry.value) == ("encore", "encore_cache.cli.main:main")
    command = [sys.executable, "-m", "encore_cache", "stats", "--cache-dir", "../store"]
    subprocess.run(command, cwd=tmp_path / "site", check=True, capture_output=True)


WITHOUT_IMAGE_LIBRARIES = """
import sys
sys.modules.update(dict.fromkeys(["PIL", "av", "pillow_heif", "pillow_jxl"]))
import encore_cache.upscaler.cached.to_files
from encore_cache.cli.main import main
sys.exit(main(["stats", "--cache-dir", "store"]))
"""


def test_the_store_and_what_the_nodes_import_of_files_need_no_image_library(tmp_path):
    subprocess.run([sys.executable, "-c", WITHOUT_IMAGE_LIBRARIES], cwd=tmp_path, check=True)


def test_every_text_of_the_page_has_a_chinese_one_with_the_same_places():
    chinese = json.loads((ROOT / "locales/zh/main.json").read_bytes())["encore"]
    code = "".join(path.read_text("utf-8") for path in (ROOT / "web").rglob("*.js"))
    assert set(re.findall(r'\bt\(\s*"([^"]+)"', code)) - set(chinese) == set()
    for english, local in chinese.items():
        assert set(re.findall(r"\{\d\}", english)) == set(re.findall(r"\{\d\}", local))
