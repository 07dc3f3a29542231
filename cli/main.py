"""The command line: its grammar, and how failures end."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Sequence

from ..cache_backend.local.database import FAILURES
from ..cache_backend.reports import ORDERS
from ..cache_backend.settings import DEFINITIONS, SettingError
from ..upscaler import options
from ..upscaler.files.formats import DEFAULT_QUALITY, FORMATS
from . import config, inspect, maintain, upscale
from .console import complain

Command = Callable[[argparse.Namespace], int | None]


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(
        _with_suffix_attached(sys.argv[1:] if arguments is None else arguments)
    )
    try:
        return int(args.run(args) or 0)
    except (SettingError, options.UpscaleError) as error:
        complain(str(error))
        return 2
    except BrokenPipeError:  # the reader, `head` for one, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except FAILURES as error:
        complain(f"The store cannot be used: {error}.")
        return 1
    except KeyboardInterrupt:
        complain("Interrupted.")
        return 130


def _with_suffix_attached(arguments: Sequence[str]) -> list[str]:
    """Argparse would take the value in `--suffix -4x` for an option."""
    result: list[str] = []
    for argument in arguments:
        if result[-1:] == ["--suffix"] and not re.fullmatch(r"--.+|-[ohr]", argument):
            result[-1] += f"={argument}"
        else:
            result.append(argument)
    return result


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    group = shared.add_argument_group("settings, for this run only")
    for name, definition in DEFINITIONS.items():
        flag = f"--{name.replace('_', '-')}"
        if definition.default in ("on", "off"):
            group.add_argument(
                flag, nargs="?", const="on", metavar="on|off", help=definition.meaning
            )
        elif name == "remote":  # alone, as in `prune --remote`, it stands for the one that is set
            group.add_argument(flag, nargs="?", const="", metavar="URL", help=definition.meaning)
        else:
            group.add_argument(flag, metavar="VALUE", help=definition.meaning)
    parser = argparse.ArgumentParser("encore", description="Upscale images, never twice.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Command, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, parents=[shared], help=summary, description=summary)
        sub.set_defaults(run=run)
        if name != "upscale":
            sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    _add_upscale_arguments(command("upscale", upscale.run, "upscale image files or folders"))
    command("stats", inspect.stats, "show what the store holds and has saved")
    sub = command("list", inspect.list_entries, "list stored results")
    sub.add_argument("search", nargs="?", default="", help="part of a label")
    sub.add_argument("--sort", choices=ORDERS, default="used")
    sub.add_argument("--limit", type=int, default=50)
    sub = command(
        "explain", inspect.explain, "say why each node of the last prompt ran, or explain an entry"
    )
    sub.add_argument("entry", nargs="?", default="", help="the start of a key, or part of a label")
    command("verify", maintain.verify, "check every stored byte, and drop what is damaged")
    sub = command(
        "prune",
        maintain.prune,
        "remove what is expired, stale or over the limits (or see --remote)",
    )
    sub.add_argument("-n", "--dry-run", action="store_true", help="only say what would go")
    sub = command("clear", maintain.clear, "remove every stored result")
    sub.add_argument("-y", "--yes", action="store_true", help="do not ask first")
    sub = command("config", config.run, "show the settings and their origin, or change one")
    sub.add_argument("name", nargs="?", metavar="NAME")
    sub.add_argument("value", nargs="*", metavar="VALUE", help="save this to the settings file")
    sub.add_argument("--unset", action="store_true", help="go back to the default")
    return parser


def _add_upscale_arguments(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("inputs", nargs="+", metavar="INPUT", help="image files, or folders of them")
    sub.add_argument("-o", "--output", metavar="FILE_OR_FOLDER")
    sub.add_argument(
        "--suffix", default="", help="added to each name; without -o, outputs lie beside inputs"
    )
    sub.add_argument("-r", "--recursive", action="store_true", help="also do subfolders")
    sub.add_argument(
        "--overwrite", action="store_true", help="also replace files that Encore did not write"
    )
    sub.add_argument("--model", metavar="FILE", help="default: the built-in x2 starter model")
    sub.add_argument("--scale", type=float, default=0, help="any factor; default: the model's own")
    for side in ("width", "height"):
        sub.add_argument(
            f"--{side}", type=int, default=0, help="of the result; with both, it fits inside them"
        )
    metadata = sub.add_mutually_exclusive_group()
    metadata.add_argument("--strip", action="store_true", help="drop all metadata")
    metadata.add_argument(
        "--keep-location", action="store_true", help="keep where a photo was taken"
    )
    sub.add_argument("--format", choices=FORMATS, help="default: by the output's name, else png")
    sub.add_argument("--quality", type=int, default=DEFAULT_QUALITY, help="for jpeg and webp")
    sub.add_argument("--precision", choices=options.PRECISIONS, default="auto")
    sub.add_argument("--tile", type=int, default=0, help="in pixels; default: automatic")
    sub.add_argument("--overlap", type=int, default=-1, help="in pixels; default: automatic")
    sub.add_argument("--edges", choices=options.EDGES, default="auto", help="wrap: for textures")
    sub.add_argument("--cache", choices=options.CACHE_MODES, default="use")
    sub.add_argument("--device", default="auto", help="cpu, cuda, cuda:1, mps; default: the best")
