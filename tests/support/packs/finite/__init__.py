"""A node that fails on a result which would prove nothing, as random weights easily give."""

from .declare import NODE_CLASS_MAPPINGS as NODE_CLASS_MAPPINGS
from .declare import declare


@declare("RequireVariedAndFinite", {"value": "*"}, OUTPUT_NODE=True)
def require(value):
    tensor = value["samples"] if isinstance(value, dict) else value
    assert tensor.isfinite().all(), "not finite"
    assert tensor.unique().numel() > 50, "nearly constant"
    return {}
