"""The first example workflow, and the photos that the examples open with."""

import contextlib
import json
from pathlib import Path

import folder_paths

from .given import Given, choice

_FOLDER = Path(__file__).parents[2] / "example_workflows"


def first_workflow(_: Given) -> object:
    return json.loads((_FOLDER / "First upscale.json").read_bytes())


def provide_photo(given: Given) -> None:
    """Copy it into the input folder. A file of that name that is already there is the user's."""
    photos = {photo.name: photo for photo in (_FOLDER / "photos").glob("*.jpg")}
    name = choice(given, "name", photos)
    folder = Path(folder_paths.get_input_directory())
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError), open(folder / name, "xb") as file:
        file.write(photos[name].read_bytes())
