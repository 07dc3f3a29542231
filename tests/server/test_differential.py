import pytest
from support.differential import Differential
from support.signals import without_signal

pytestmark = pytest.mark.persistence


def test_restored_values_equal_a_fresh_hosts(tmp_path):
    result = Differential(tmp_path, seed=1).run(40)
    assert result.wrong == [] and result.counts["restored"] >= 10


def test_it_fails_when_a_signal_is_switched_off(tmp_path):
    """`benchmarks/executor.py signals` does this for every signal."""
    assert without_signal(tmp_path, "opened files", 3).wrong
