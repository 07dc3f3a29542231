import importlib.metadata
import json
import re

from support.material import ROOT


def test_requirements_txt_is_pyprojects_dependencies():
    block = re.search(
        r"^dependencies = \[(.*?)^\]", (ROOT / "pyproject.toml").read_text(), re.S | re.M
    )
    assert (ROOT / "requirements.txt").read_text().split() == re.findall(r'"(.+)"', block[1])


def test_every_package_is_installed_by_pip():
    packages = {
        ".".join(["encore_cache", *path.parent.relative_to(ROOT).parts])
        for path in ROOT.glob("[a-z]*/**/__init__.py")
    }
    listed = set(re.findall(r'"(encore_cache\.[\w.]+)",', (ROOT / "pyproject.toml").read_text()))
    assert {name for name in packages if not re.search(r"\.(tests|build)\b", name)} <= listed
    assert importlib.metadata.entry_points(group="console_scripts")["encore"].load()


def test_every_text_of_the_page_has_a_chinese_one_with_the_same_places():
    chinese = json.loads((ROOT / "locales/zh/main.json").read_bytes())["encore"]
    code = "".join(path.read_text("utf-8") for path in (ROOT / "web").rglob("*.js"))
    assert set(re.findall(r'\bt\(\s*"([^"]+)"', code)) - set(chinese) == set()
    for english, local in chinese.items():
        assert set(re.findall(r"\{\d\}", english)) == set(re.findall(r"\{\d\}", local))
