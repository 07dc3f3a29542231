"""What a node asked of the file system, in a form that can be asked again."""

import os
from pathlib import Path, PurePath, PureWindowsPath
from typing import NamedTuple

import folder_paths

from ...cache_backend.file_digests import FileState
from ...cache_backend.keys import digest, digest_json


class Answer(NamedTuple):
    files: tuple[FileState, ...] = ()
    names: str = ""  # a digest of the names found, where they matter and not only their content


class Read(NamedTuple):
    """Asked by name, so that an absent file, or a new one that shadows another, is noticed."""

    kind: str  # model, input, listing, embedding, path, or "beside" and part of a name
    name: str
    folder: str = ""

    @classmethod
    def of_embedding(cls, name: str) -> "Read":
        """The name comes out of a prompt's text, so only its digest is kept."""
        return cls("embedding", _name_digest(name))

    @property
    def is_portable(self) -> bool:
        """Whether it names a file inside the host's folders, the same on any worker."""
        if self.kind == "input":
            path = PureWindowsPath(self.name)  # it knows both kinds of separator
            return not (self.folder or path.anchor or ".." in path.parts)
        in_folder = self.kind in ("model", "listing") or self.kind.startswith("beside ")
        known = folder_paths.map_legacy(self.folder) in folder_paths.folder_names_and_paths
        return self.kind == "embedding" or (in_folder and known)

    def ask(self) -> Answer:
        if self.kind == "listing":
            return Answer((), digest_json(folder_paths.get_filename_list(self.folder)))
        if self.kind == "embedding":
            found = _embeddings_called(self.name)
            return Answer(_states(*found), digest_json(list(found.values())))
        if self.kind == "model":
            return Answer(_states(folder_paths.get_full_path(self.folder, self.name)))
        if self.kind.startswith("beside "):
            named, part = (
                folder_paths.get_full_path(self.folder, self.name),
                self.kind.partition(" ")[2],
            )
            names = sorted(os.listdir(os.path.dirname(named))) if named else []
            names = [name for name in names if part in name.lower()]
            paths = (os.path.join(os.path.dirname(named), name) for name in names)
            return Answer(_states(*paths), digest_json(names))
        if self.kind == "input":
            return Answer(
                _states(folder_paths.get_annotated_filepath(self.name, self.folder or None))
            )
        return Answer(_states(self.name))

    def title(self, answer: Answer) -> str:
        """What the user would call it."""
        if self.kind == "listing":
            return f"the list of {self.folder}"
        if self.kind == "embedding":
            return os.path.basename(answer.files[0].path) if answer.files else "an embedding"
        if self.kind.startswith("beside "):
            return f"a file beside {self.name}"
        return os.path.basename(self.name) if self.kind == "path" else self.name


Answers = dict[Read, Answer]


def first_changed(answers: Answers) -> str | None:
    """The title of a file that is no longer as it was, or would no longer be the one found."""
    return next((read.title(old) for read, old in answers.items() if read.ask() != old), None)


def _states(*paths: str | None) -> tuple[FileState, ...]:
    return tuple(FileState.settled(path) for path in paths if path and os.path.isfile(path))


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
