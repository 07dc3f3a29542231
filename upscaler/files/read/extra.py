"""The decoders that come with the optional extra `formats`."""

import importlib
import sys
from typing import Any

from ...options import UpscaleError


def optional_library(module: str, kind: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UpscaleError(
            f"It is a {kind} file, which needs the optional extra encore-cache[formats]; "
            f"install it with: {sys.executable} -m pip install pillow-heif pillow-jxl-plugin brotli"
        ) from None
