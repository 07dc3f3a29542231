"""`encore upscale`."""

import argparse
from pathlib import Path

from ..upscaler.files.formats import FileOptions
from ..upscaler.model.starter import STARTER_MODEL
from ..upscaler.options import Options, UpscaleError
from .console import say
from .home import open_store
from .inputs import Inputs

_TIDY_SECONDS = 0.03
_PATHS_NAMED = 3


def run(args: argparse.Namespace) -> int:
    # These load the image libraries, which the store's commands do without.
    from .batch import Batch
    from .stages import Stages, Task
    from .targets import Targets

    names = ("scale", "width", "height", "precision", "tile", "overlap", "edges", "cache")
    options = Options(**{name: getattr(args, name) for name in names})
    model = Path(args.model) if args.model else STARTER_MODEL
    if not model.is_file():
        raise UpscaleError(f"The model file {model} does not exist.")
    with open_store(args) as store:
        closed = [store.settings.cache_dir, *([Path(args.output)] if args.output else [])]
        inputs = Inputs(args.inputs, closed, recursive=args.recursive)
        targets = Targets(
            inputs.files,
            model,
            output=args.output,
            suffix=args.suffix,
            format=args.format,
            overwrite=args.overwrite,
        )
        file_options = FileOptions(targets.format, args.quality)
        task = Task(model, args.device, options, file_options, args.strip, args.keep_location)
        batch = Batch(Stages(store, task, targets))
        batch.run(targets.inputs)
        if options.cache != "off":
            store.flush()
            store.tidy(_TIDY_SECONDS)  # the command is never idle, so it cleans up as it leaves
    made = batch.counts["done"] + batch.counts["reused"]
    folders = _skipped_folders(inputs.skipped_folders, args.recursive)
    if not made and not batch.reported:
        raise UpscaleError(f"There is no image in {', '.join(args.inputs)}. {folders}".strip())
    if made and not args.model:
        say(
            "Made with the built-in starter model. For real quality, "
            "give --model a file such as RealESRGAN_x4plus.pth."
        )
    if folders:
        say(folders)
    if outputs := sorted(item.path for item in targets.earlier_outputs):
        say(f"Earlier outputs were not taken for new photos ({_some_of(outputs)}).")
    if inputs.has_folder or len(inputs.files) > 1:
        say(", ".join(f"{count} {word}" for word, count in batch.counts.items()))
    return 1 if batch.reported else 0


def _skipped_folders(folders: list[Path], recursive: bool) -> str:
    if not folders:
        return ""
    names = _some_of(folders)
    if recursive:
        return f"Hidden and linked folders were left out ({names}); name them to include them."
    return f"Subfolders were left out ({names}); add --recursive to include them."


def _some_of(paths: list[Path]) -> str:
    names, more = ", ".join(map(str, paths[:_PATHS_NAMED])), len(paths) - _PATHS_NAMED
    return f"{names} and {more} more" if more > 0 else names
