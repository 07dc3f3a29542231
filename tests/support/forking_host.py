"""Run by the host's Python: starts ComfyUI up to the first pack, and then forks on request.

Each line on standard input gives one new process, which imports the packs and serves. It has run
no prompt and loaded no model, like any freshly started host, but is there in a second.
"""

import asyncio
import gc
import json
import os
import sys

sys.argv[0], sys.path[0] = "main.py", os.getcwd()
answers = os.fdopen(os.dup(0), "w")

import main  # noqa: E402
import numpy as np  # noqa: E402
import torch  # noqa: E402

import nodes  # noqa: E402

load_packs = nodes.init_external_custom_nodes


async def fork_and_load_packs():
    loop = asyncio.get_running_loop()
    # The database of assets is slow to open and of no use here. The host collects garbage after
    # every prompt, and need not look at what it has imported.
    main.setup_database = lambda: None
    gc.freeze()
    for line in sys.stdin:
        if child := os.fork():
            print(child, file=answers, flush=True)
            os.waitpid(child, 0)
            continue
        os.environ.update(json.loads(line))
        asyncio._set_running_loop(loop)
        torch.seed(), np.random.seed()
        return await load_packs()
    os._exit(0)


nodes.init_external_custom_nodes = fork_and_load_packs
loop, _, start = main.start_comfyui()
try:
    loop.run_until_complete(start())
except KeyboardInterrupt:
    print("Stopped server", flush=True)
