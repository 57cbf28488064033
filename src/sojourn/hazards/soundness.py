"""Whether the parts of a saved hazard model belong together. Kernels trust their indices."""

from typing import Any

import numpy as np

from sojourn.hazards.state import Baseline, Errors, HazardState, Smooth


def is_sound(state: HazardState, n_bins: int, is_additive: bool) -> bool:
    """A list that is ragged, or too short for an index, raises `ValueError` or `IndexError` instead."""
    n_terms, outcomes = len(state.terms), range(len(state.events))
    parts: list[Baseline | Smooth] = [*state.baselines, *state.smooth]
    cells = sorted((part.outcome, bin) for part in parts for bin in part.bins)
    errors = dict(enumerate(state.errors or ()))
    return (
        _has_shape(state.coefficients, len(outcomes), n_bins, n_terms)
        and len(state.centre) == n_terms
        and len(state.strata) == len(state.stratum_subjects)
        and (state.design is None or state.design.is_sound())
        and _are_below(state.undetermined, len(outcomes) * n_bins * n_terms)
        and state.end >= 0 <= state.step
        and _rises(state.cuts)
        and cells == [(outcome, bin) for outcome in outcomes for bin in range(n_bins)] != []
        and all(part.bins for part in parts)
        and (state.errors is None or len(state.errors) == len(outcomes))
        and all(_errors_are_sound(own, n_bins, n_terms, is_additive) for own in errors.values())
        and _rivalries_are_sound(state.errors or [])
        and not (state.form and state.form.needs_events)
        and all(_baseline_is_sound(each, state, errors.get(each.outcome), is_additive) for each in state.baselines)
        and all(_smooth_is_sound(each, state, errors.get(each.outcome)) for each in state.smooth)
    )


def _errors_are_sound(errors: Errors, n_bins: int, n_terms: int, is_additive: bool) -> bool:
    return (
        _are_below(errors.terms, n_terms)
        and _has_shape(errors.labels, n_bins, len(errors.terms))
        and _are_below(np.add(errors.labels, 1), len(errors.root) + 1)
        and (np.ndim(errors.root) == 2 or not errors.terms)
        and (not is_additive or _has_shape(errors.lift, *np.shape(errors.root)))
        and (errors.mixing is None or _has_shape(errors.mixing, len(errors.mixing), len(errors.mixing) + _rank(errors)))
        and errors.event_weight > 0
    )


def _rivalries_are_sound(errors: list[Errors]) -> bool:
    sizes = [len(each.mixing or ()) + _rank(each) for each in errors]
    return all(own.rivalry is None or _has_shape(own.rivalry, sizes[k], sum(sizes[:k])) for k, own in enumerate(errors))


def _baseline_is_sound(baseline: Baseline, state: HazardState, errors: Errors | None, is_additive: bool) -> bool:
    starts, size = np.array(baseline.starts), len(baseline.times)
    steps = [each for each in (baseline.jumps, baseline.climbs) if each is not None]
    is_sound = (
        len(starts) == len(state.strata) + 1
        and (starts[0], starts[-1]) == (0, size)
        and _rises(starts)
        and np.isin(np.flatnonzero(np.diff(baseline.times) < 0) + 1, starts).all()
        and all(_has_shape(each, size) for each in (baseline.events, baseline.variances, *steps))
        and min(baseline.variances, default=0) >= 0
        and (is_additive or np.min(steps, initial=0) >= 0)
        and (baseline.jumps is None) == (state.form is not None)
        and len(steps) > 0
        and len(baseline.at_risk) == (0 if baseline.jumps is None else size)
        and (state.form is None or len(set(np.diff(starts))) <= 1)
    )
    if not is_sound or errors is None:
        return bool(is_sound)
    knots = baseline.knots or []
    sums = (baseline.drifts, baseline.crosses) if is_additive else (baseline.drifts,)
    return (
        _rises(knots)
        and _are_below(knots, size)
        and set(knots) >= {*starts[:-1], *(starts[1:] - 1)}
        and all(_has_shape(each, len(baseline.bins) * len(errors.terms), len(knots)) for each in sums)
        and (errors.mixing is None or _has_shape(baseline.loadings, size))
        and _stretches_are_sound(baseline.stretches, errors, size)
    )


def _smooth_is_sound(smooth: Smooth, state: HazardState, errors: Errors | None) -> bool:
    if state.form is None:
        return False
    shape = (len(state.strata), state.form.size)
    if errors is None:
        return _has_shape(smooth.parameters, *shape) and smooth.roots is None
    return (
        _has_shape(smooth.parameters, *shape)
        and _has_shape(smooth.roots, *shape, state.form.size)
        and _has_shape(smooth.drifts, *shape, len(smooth.bins) * len(errors.terms))
        and _stretches_are_sound(smooth.stretches, errors, *shape)
    )


def _stretches_are_sound(stretches: Any, errors: Errors, *shape: int) -> bool:
    return errors.mixing is None or (_has_shape(stretches, *shape) and _are_below(stretches, len(errors.mixing)))


def _rank(errors: Errors) -> int:
    return int(np.shape(errors.root)[-1])


def _has_shape(values: Any, *shape: int) -> bool:
    """Nested lists cannot show the axes that follow an empty one."""
    return np.shape(values) == (shape[: shape.index(0) + 1] if 0 in shape else shape)


def _are_below(indices: Any, limit: int) -> bool:
    return bool(np.all((np.asarray(indices) >= 0) & (np.asarray(indices) < limit)))


def _rises(values: Any) -> bool:
    return bool((np.diff(values) > 0).all())
