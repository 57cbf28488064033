"""What the rows hold for a hazard model."""

from itertools import compress
from typing import Any

import numpy as np

from sojourn.checkup.findings import THIN, Checkup
from sojourn.errors import counted, listed
from sojourn.hazards.fitting.unpenalised import free_labels, refuse_too_many
from sojourn.hazards.specification import Specification
from sojourn.hazards.study import Study
from sojourn.records.formula import columns_of, parse_formula, uses_rest
from sojourn.records.sources import matrix_of

_MOST_TERMS_LOOKED_AT = 200


def covariates_of(model: Specification) -> list[str]:
    return [] if uses_rest(model.covariates) else columns_of(parse_formula(model.covariates))


def columns_named(model: Specification) -> list[str]:
    return model._columns


def describe(model: Specification, data: Any, found: Checkup) -> None:
    study = model._study(data, None, None)
    spells, census, size = study.spells, study.census, int(free_labels(study).max(initial=-1)) + 1
    found.counts = {"subjects": census.subjects} if model.subject else {}
    found.counts |= {"rows": census.rows, "events": int(census.events.sum()), "terms": len(study.terms)}
    found.left_out = {f"where {why}": count for why, count in study.omissions.reasons.items()}
    found.tables["Events"] = [["", "events", "time at risk", "rate"]]
    for name, events, at_risk in zip(study.roles.events, census.events.tolist(), spells.at_risk, strict=True):
        time = float((spells.stop - spells.start)[at_risk].sum())
        found.tables["Events"].append([name, events, f"{time:,.6g}", f"{events / time:.3g}" if time else ""])
        if not model._is_penalised and size > 1 and events < THIN * size:
            found.cautions.append(
                f"{name} has {counted(events, 'event')} for {size:,} coefficients. About {THIN} for each are usual: "
                "use fewer terms, or add a penalty."
            )
    found.cautions += _idle_terms(study, model._is_penalised)
    idle = np.bincount(spells.stratum, spells.events.any(axis=0), len(study.strata)) == 0
    if names := list(compress(study.strata, idle & (census.stratum_subjects > 0))):
        found.cautions.append(f"These strata have no events, so add nothing to the fit: {listed(names)}.")
    if model.penalty is not None:
        model.penalty.term_weights(study.terms)  # refuses the names of other terms
    if not model._is_penalised:
        refuse_too_many(size)


def _idle_terms(study: Study, is_penalised: bool) -> list[str]:
    features, cautions = study.features, []
    if constant := list(compress(study.terms, features.constant)):
        cautions.append(f"These terms are constant, so will have no estimate: {listed(constant)}.")
    if is_penalised or study.criterion.additive or study.drugs or not 0 < features.width <= _MOST_TERMS_LOOKED_AT:
        return cautions
    for name, events in zip(study.roles.events, study.spells.events, strict=True):
        values = matrix_of(study.covariates, study.matrix_rows[events])
        at_an_end = np.isclose(values.max(axis=0), features.least) | np.isclose(values.min(axis=0), features.most)
        if terms := list(compress(study.terms, at_an_end & (np.ptp(values, axis=0) == 0) & ~features.constant)):
            cautions.append(
                f"Every event of {name} is at the least or the greatest value of {listed(terms)}, so the effect "
                "will have no finite estimate. Merge levels, or leave the term out."
            )
    return cautions
