"""What each value was really made from, and what has been done to it since."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ...cache_backend.reasons import Reason
from ..watch.owners import Pack

if TYPE_CHECKING:
    from ..watch.reads import Answers
    from .traces import Draft

HOST = "ComfyUI"
Name = tuple[str, str]  # the host or a pack, and a name in it

_MODELS = ("MODEL", "CLIP", "VAE")
_NEVER_HOLDS = {"MODEL": ("CLIP",), "CLIP": ("MODEL",), "CONDITIONING": ("MODEL", "CLIP")}


@dataclass(frozen=True)
class Author:
    """The run of a node that changed something."""

    title: str
    name: str  # of its class
    signature: str
    key: str | None
    reads: str = ""  # a digest of the files that it read, which may have told it what to change
    prompt: str = ""
    impurity: Reason | None = None  # why it has no key


@dataclass(frozen=True)
class Override:
    """A value that is not the one from start-up."""

    token: str
    author: Author | None  # None if it was set between prompts, from the page for instance
    is_spoiled: bool = False


@dataclass(eq=False)
class Mark:
    """A change that a node made, in place, to a value that it was handed."""

    author: Author
    paths: frozenset[str] = frozenset()
    accumulates: bool = True
    is_spoiled: bool = False  # a failed run left it, or a second run made it worse

    def blame(self) -> Reason:
        name = min(self.paths, default="").strip(".")[-60:] or "data"
        return Reason("node.changed_input", node=self.author.title, name=name)


class Debt(NamedTuple):
    """A change to a guard of this name or to the process, which may have to be made (again)."""

    signature: str
    node: str  # the id that its author had, which tells stages of one signature apart
    place: str | Name


class Guard:
    """Shared by all values that may share memory. It holds their marks, by author's signature."""

    def __init__(self, name: str, *, is_data: bool) -> None:
        self.name, self.is_data = name, is_data
        self.marks: dict[str, Mark] = {}
        self.markers: set[tuple[str, str]] = set()  # the signature and id of each that marked it
        self.is_worn = False  # a mark lies in what its node made, and goes if that is made again


@dataclass(eq=False)
class Result:
    """What is common to the outputs of one run of a node, whether it ran or was skipped."""

    node: str
    prompt: str
    epoch: int  # it rises whenever Encore has looked away, and could not follow what happened
    key: str | None = None
    impurity: Reason | None = None  # why it has no key
    flaw: Reason | None = None  # why nothing made from it may be stored or restored
    files: Answers = field(default_factory=dict)  # what its lineage read, and its key stands on
    behind: Answers = field(default_factory=dict)  # the same for inputs known by their content
    costs: Mapping[str, float] = field(default_factory=dict)  # seconds by node, to the roots
    unsaved: frozenset[str] = frozenset()  # those of the nodes that no stored value stands for
    true_of: str | None = None  # the prompt, if another prompt might give another value
    handed: frozenset[Guard] = frozenset()  # of all that the nodes of its lineage were given
    saw: frozenset[str] = frozenset()  # the signatures of those nodes' marks, and of marks they met
    debts: frozenset[Debt] = frozenset()  # of the nodes of its lineage
    is_new: bool = False  # no trace of it was found, so there is none of its consumers either
    drafts: tuple[Draft, ...] = ()  # its trace, or else the nearest ones of its lineage

    def rest_on(self, others: Iterable[Result]) -> None:
        """It is current only as long as these are, which the nodes of its expansion gave."""
        for other in others:
            self.behind = self.behind | other.behind | other.files
            if other.true_of is not None and self.true_of != "":
                self.true_of = other.true_of


@dataclass(frozen=True)
class Origin:
    """One output of a result."""

    result: Result
    link: str | None  # what stands for the value in a consumer's key
    is_data: bool  # as against a live object, such as a model
    by_content: bool = False
    guards: frozenset[Guard] = frozenset()
    older_marks: frozenset[Mark] = frozenset()  # these were there before the value was made
    packs: frozenset[Pack] = frozenset()  # whose code a live value may carry
    makers: frozenset[str] = frozenset()  # the classes and packs behind a live value
    type: str = "*"
    # By id, what the patch and guider nodes behind a live value made, each with its node's guard.
    parts: Mapping[int, tuple[object, Guard]] = field(default_factory=dict, repr=False)
    may_be_remade: bool = False  # whether running its node again is quick, and loses nothing

    def made_after(self, mark: Mark) -> Origin:
        return replace(self, older_marks=self.older_marks | {mark}) if self.is_data else self


@dataclass(frozen=True)
class Shape:
    """What a run showed of one output, and all that a skipped run needs to stand in for it."""

    is_data: bool
    content: str | None  # its digest, if consumers go by that
    shares: tuple[str, ...]  # the inputs whose memory it may share


class Tagged(list[Any]):
    """One output of a node, as the host keeps it. Its origin lives exactly as long as it does."""

    origin: Origin

    def __reduce__(self) -> tuple[type, tuple[list[Any]]]:
        return list, (list(self),)  # a copy is only a list


def tag(values: Iterable[Any], origin: Origin) -> Tagged:
    tagged = Tagged(values)
    tagged.origin = origin
    return tagged


def may_hold(output: str, input: str) -> bool:
    """Whether a live output of one type can hold an input of another."""
    return input not in _NEVER_HOLDS.get(output, ())


def origins_of(
    result: Result,
    shapes: Iterable[tuple[str, Shape]],
    inputs: Mapping[str, Origin],
    packs: frozenset[Pack],
    name: str,
) -> list[Origin]:
    """Each shape comes with its declared type. `packs` and `name` are those of the node's class."""
    origins, own = [], dict[str, Guard]()
    for place, (kind, shape) in enumerate(shapes):
        # Outputs of one node may share memory too, but a checkpoint's three parts do not.
        family = kind if kind in _MODELS else "data" if shape.is_data else ""
        if family not in own:
            name_of_guard = f"{result.key or uuid.uuid4().hex} {family}"
            own[family] = Guard(name_of_guard, is_data=shape.is_data)
        shared = [inputs[input] for input in shape.shares]
        guards = frozenset([own[family]]).union(*(it.guards for it in shared))
        link = shape.content or (result.key and f"{result.key}:{place}")
        if shape.is_data:
            older = frozenset(mark for guard in guards for mark in guard.marks.values())
            origins.append(
                Origin(result, link, True, bool(shape.content), guards, older, type=kind)
            )
        else:
            code = packs.union(*(it.packs for it in shared))
            makers = frozenset([name, *(pack.name for pack in packs)])
            makers = makers.union(*(it.makers for it in shared))
            origins.append(
                Origin(result, link, False, False, guards, frozenset(), code, makers, kind)
            )
    return origins
