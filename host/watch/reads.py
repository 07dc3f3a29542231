"""What a node asked of the world, in a form that can be asked again."""

import json
import os
import stat
from collections.abc import Mapping
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any, NamedTuple

import folder_paths

from ...cache_backend.file_digests import FileState
from ...cache_backend.keys import digest, digest_json
from . import workflow


class Answer(NamedTuple):
    files: tuple[FileState, ...] = ()  # their content counts
    facts: str = ""  # a digest of what else counts, such as the names in a folder


class Read(NamedTuple):
    """Asked by name, so that an absent file, or a new one that shadows another, is noticed.

    | kind      | name                                   | folder                   |
    |-----------|----------------------------------------|--------------------------|
    | model     | a file that the host's resolver finds  | the kind of model        |
    | input     | the same, for an uploaded file         | a folder to look in      |
    | listing   | JSON of the stems that matter, or none | the kind of model        |
    | embedding | the digest of its name                 |                          |
    | path      | a file's full path                     |                          |
    | folder    | the path of a folder that was listed   |                          |
    | status    | a path that was only looked at         |                          |
    | variable  | an environment variable                |                          |
    | workflow  | JSON of the places that were looked at |                          |
    """

    kind: str
    name: str
    folder: str = ""

    @classmethod
    def of_embedding(cls, name: str) -> "Read":
        """The name comes out of a prompt's text, so only its digest is kept."""
        return cls("embedding", _name_digest(name))

    @property
    def is_portable(self) -> bool:
        """Whether it means the same on any worker, and names no file outside the host's folders."""
        if self.kind == "input":
            path = PureWindowsPath(self.name)  # it knows both kinds of separator
            return not (self.folder or path.anchor or ".." in path.parts)
        if self.kind in ("model", "listing"):
            return folder_paths.map_legacy(self.folder) in folder_paths.folder_names_and_paths
        return self.kind in ("embedding", "variable", "workflow")

    def ask(self, queued: Mapping[str, Any]) -> Answer:
        """`queued` is the running prompt, in the form that `workflow.answer` takes."""
        match self.kind:
            case "model":
                return Answer(_states(folder_paths.get_full_path(self.folder, self.name)))
            case "input":
                path = folder_paths.get_annotated_filepath(self.name, self.folder or None)
                return Answer(_states(path))
            case "listing":
                stems = json.loads(self.name) if self.name else [""]
                names = folder_paths.get_filename_list(self.folder)
                return Answer((), digest_json([n for n in names if any(s in n for s in stems)]))
            case "embedding":
                found = _embeddings_called(self.name)
                return Answer(_states(*found), digest_json(list(found.values())))
            case "folder":
                return Answer((), digest_json(listing(self.name)))
            case "status":
                return Answer((), _status(self.name))
            case "variable":
                return Answer((), digest_json(os.environ.get(self.name)))
            case "workflow":
                return Answer((), workflow.answer(self.name, queued))
        return Answer(_states(self.name))

    def title(self, answer: Answer) -> str:
        """What the user would call it."""
        if self.kind == "listing":
            return f"{self.folder}/"
        if self.kind == "embedding":
            return os.path.basename(answer.files[0].path) if answer.files else "embeddings/"
        if self.kind in ("path", "status", "folder"):
            return os.path.basename(self.name) + "/" * (self.kind == "folder")
        return "workflow" if self.kind == "workflow" else self.name

    def part(self, answer: Answer) -> str:
        """Its name among the parts of a key."""
        if self.kind == "workflow":
            return "workflow"
        return f"{'variable' if self.kind == 'variable' else 'file'} {self.title(answer)}"


Answers = dict[Read, Answer]


def first_changed(answers: Answers, queued: Mapping[str, Any]) -> str | None:
    """The title of something that is no longer as it was, or would no longer be the one found."""
    return next((read.title(old) for read, old in answers.items() if read.ask(queued) != old), None)


def listing(folder: str) -> list[str] | None:
    try:
        return sorted(name for name in os.listdir(folder) if name != "__pycache__")
    except OSError:
        return None


def _states(*paths: str | None) -> tuple[FileState, ...]:
    return tuple(FileState.settled(path) for path in paths if path and os.path.isfile(path))


def _status(path: str) -> str:
    """Native code may go on to read the file unseen, so its size and time count as well."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return "absent"
    is_file = stat.S_ISREG(status.st_mode)
    return f"{status.st_size} {status.st_mtime_ns}" if is_file else "folder"


def _name_digest(name: str) -> str:
    plain = os.path.normpath(name.replace("\\", "/")).replace("\\", "/").casefold()
    return digest(plain.encode(errors="replace"))


def _embeddings_called(wanted: str) -> dict[str, tuple[int, str]]:
    """The host tries a name in every subfolder of every root, with and without an extension."""
    found = {}
    for place, root in enumerate(folder_paths.get_folder_paths("embeddings")):
        for folder, _, files in sorted(os.walk(root, followlinks=True)):
            inner = PurePath(os.path.relpath(folder, root)).parts
            for file in sorted(files):
                names = (
                    "/".join([*inner[start:], ending])
                    for start in range(len(inner) + 1)
                    for ending in (file, Path(file).stem)
                )
                if any(_name_digest(name) == wanted for name in names):
                    found[os.path.join(folder, file)] = place, "/".join([*inner, file])
    return found
