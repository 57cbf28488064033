import pytest
from core.fuzzing import TRIALS, attempt


@pytest.mark.parametrize("kind", TRIALS)
def test_damaged_input_raises_only_our_errors(kind, tmp_path):
    usable = [attempt(kind, seed, tmp_path) for seed in range(40)]
    assert any(usable) and not all(usable)
