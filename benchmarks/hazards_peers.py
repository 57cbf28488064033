"""Times a Python peer's fit on the arrays in a folder, for hazards_speed.py. Usage: hazards_peers.py PEER FOLDER

It runs in the peer's own environment, and does not import sojourn.
"""

import os
import sys
import time as clock
from pathlib import Path

import numpy as np
import scipy.sparse


def lifelines(X, time, event, numbers):
    import pandas as pd
    from lifelines import CoxPHFitter

    frame = pd.DataFrame(X).assign(time=time, event=event)
    return lambda: CoxPHFitter().fit(frame, "time", "event").params_.to_numpy()


def scikit_survival(X, time, event, numbers):
    from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
    from sksurv.util import Surv

    y, scale = Surv.from_arrays(event > 0, time), X.std(axis=0)
    if numbers("strengths") is None:
        return lambda: CoxPHSurvivalAnalysis(ties="efron").fit(X, y).coef_
    standard = np.asfortranarray((X - X.mean(axis=0)) / scale)
    model = CoxnetSurvivalAnalysis(l1_ratio=1.0, alphas=numbers("strengths"))
    return lambda: model.fit(standard, y).coef_.T / scale


def adelie(X, time, event, numbers):
    import adelie as ad

    threads = os.cpu_count()
    if scipy.sparse.issparse(X):
        scale = np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
        standard = ad.matrix.sparse(scipy.sparse.csc_matrix(X / scale), n_threads=threads)
    else:
        scale = X.std(axis=0)
        standard = ad.matrix.dense(np.asfortranarray((X - X.mean(axis=0)) / scale), n_threads=threads)

    def work():
        loss = ad.glm.cox(np.zeros(len(time)), time, event, tie_method="breslow")
        options = {"intercept": False, "early_exit": False, "progress_bar": False, "n_threads": threads}
        return ad.grpnet(standard, loss, lmda_path=numbers("strengths"), **options).betas.toarray() / scale

    return work


def main(peer, folder):
    def numbers(name):
        return np.fromfile(path) if (path := Path(folder, name)).exists() else None

    shape = tuple(numbers("shape").astype(int))
    if Path(folder, "X").exists():
        X = numbers("X").reshape(shape)
    else:
        X = scipy.sparse.csc_array(
            (numbers("values"), (numbers("rows").astype("i4"), numbers("columns").astype("i4"))), shape
        )
    prepare = {"lifelines": lifelines, "scikit-survival": scikit_survival, "adelie": adelie}[peer]
    work, seconds = prepare(X, numbers("time"), numbers("event"), numbers), []
    while len(seconds) < 2 and sum(seconds) < 5:
        began = clock.perf_counter()
        coef = work()
        seconds.append(clock.perf_counter() - began)
    np.ascontiguousarray(coef).tofile(Path(folder, "coef"))
    print(min(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
