import numpy as np
import pytest
from numba import njit
from threadpoolctl import threadpool_info, threadpool_limits

from sojourn.engine import lanes, machine_code
from sojourn.engine.kernel import kernel
from sojourn.engine.random import streams, uniform
from sojourn.engine.threads import each, single_threaded_blas, total


def test_exp_and_log_of_lanes_are_exact_to_rounding():
    @njit(fastmath={"reassoc", "contract"})
    def both(powers, values):
        for row in range(len(powers)):
            lanes.store(powers, row, lanes.exp(lanes.load(powers, row)))
            lanes.store(values, row, lanes.log(lanes.load(values, row)))

    powers = np.random.default_rng(0).uniform(-1, 1, (500, lanes.WIDTH)) ** 5 * 700
    exps, logs = powers.copy(), np.exp(powers)
    logs[0, :2] = 0, np.inf
    expected = np.concatenate([[-np.inf, np.inf], np.log(logs.ravel()[2:])])
    both(exps, logs)
    assert (np.abs(exps / np.exp(powers) - 1) < 5e-16 * (1 + np.abs(powers))).all()
    np.testing.assert_allclose(logs.ravel(), expected, rtol=1e-15)


def test_streams_are_uniform_and_unrelated():
    draws = njit(lambda states: [uniform(states, i % 2) for i in range(40_000)])(streams(np.random.default_rng(0), 2))
    counts = np.histogram2d(draws[::2], draws[1::2], 10, [[0, 1]] * 2)[0]
    assert 60 < ((counts - 200) ** 2 / 200).sum() < 150


def test_sums_keep_their_order():
    assert total(lambda part: (str(part), None, part), range(30)) == ("".join(map(str, range(30))), None, 435)


def test_an_interruption_stops_the_parts_not_begun():
    begun = []

    def work(part):
        begun.append(part)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(each(work, range(10_000)))
    assert len(begun) < 1_000


def test_fits_that_overlap_give_blas_its_threads_back():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with single_threaded_blas():
        pass
    with threadpool_limits(2, "blas"):
        first, second = single_threaded_blas(), single_threaded_blas()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == {2}


def test_machine_code_is_kept_by_signature_and_compiled_again_if_it_is_wrong(tmp_path, monkeypatch):
    def half(number):
        return number // 2

    def hits():
        compiled = kernel(half)
        assert [repr(compiled(each)) for each in (7, 7.0)] == ["3", "3.0"]
        return sum(compiled.stats.cache_hits.values())

    monkeypatch.setattr(machine_code, "_ROOT", tmp_path)
    assert (hits(), hits()) == (0, 2)
    one, other = tmp_path.glob("*/*")
    one.write_bytes(other.read_bytes())
    other.write_bytes(other.read_bytes()[:100])
    assert (hits(), hits()) == (0, 2)
    monkeypatch.setattr(machine_code, "_ROOT", one)  # where no folder can be made
    assert hits() == 0
