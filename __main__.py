"""Runs the `encore` command from the pack's folder, whatever it is called: python FOLDER stats"""

import importlib.util
import os
import sys

if not __package__:
    root = os.path.dirname(os.path.abspath(__file__))
    # Python put this folder first on the path, where `nodes` and `cli` would hide other modules.
    sys.path = [folder for folder in sys.path if os.path.abspath(folder) != root]
    spec = importlib.util.spec_from_file_location("encore_cache", os.path.join(root, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])

sys.exit(importlib.import_module("encore_cache.cli.main").main())
