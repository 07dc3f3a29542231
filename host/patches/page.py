"""The address of the page's files."""

import re
from pathlib import Path

import nodes


def serve_page_files(pack: Path) -> None:
    """aiohttp cannot serve a folder with a space or an accent in its name, so that gets another.

    On a host without this table, the page works as long as the pack's folder has a plain name.
    """
    folders = getattr(nodes, "EXTENSION_WEB_DIRS", {})
    if pack.name in folders and not re.fullmatch(r"[\w.@+-]+", pack.name, re.ASCII):
        folders["encore"] = folders.pop(pack.name)
