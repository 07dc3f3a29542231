import os

import pytest

posix_only = pytest.mark.skipif(
    os.name == "nt", reason="Windows deletes or replaces no file that is open"
)
