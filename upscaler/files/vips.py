"""libvips, set up for Encore. Import this late: only jobs that touch image files need it."""

import logging

import pyvips

# Its operation cache would keep files open and images in memory after a job has ended.
pyvips.cache_set_max(0)
logging.getLogger("pyvips").setLevel(logging.ERROR)

__all__ = ["pyvips", "reason"]


def reason(error: pyvips.Error) -> str:
    lines = str(error.detail or error.message).strip().splitlines()
    return lines[0].rpartition(": ")[2] if lines else "unknown error"
