import pytest
from support.differential import Differential

pytestmark = pytest.mark.persistence


def test_restored_values_equal_a_fresh_hosts(tmp_path):
    result = Differential(tmp_path, seed=1).run(60)
    assert result.wrong == [] and result.counts["restored"] >= 15


def test_it_fails_when_file_digests_are_left_out_of_the_key(tmp_path):
    broken = Differential(tmp_path, seed=1)
    broken.leave_out_file_digests()
    assert broken.run(60, until_wrong=True).wrong
