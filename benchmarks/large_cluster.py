"""One and two one-thread Dask workers, and what a fit's rounds cost in work and bytes.

python benchmarks/large_cluster.py FOLDER [NAME ...]    The cohorts are those of large_cohorts.py.
"""

import os
import pickle
import sys
import time

import cloudpickle
from distributed import Client, LocalCluster
from large_cohorts import COHORTS, made
from timing import best_of, print_row

import sojourn as sj
from sojourn.engine.cluster import Cluster

TENTHS = {"jump": 2, "cox-days": 10, "cox-untied": 10}


def traffic(fit):
    """The rounds of a fit, and the MB that go to and come from one worker."""
    submit, results, counts = Cluster._submit, Cluster.results, {"rounds": 0, "sent": 0, "received": 0}

    def counting_submit(cluster, share, job):
        counts["sent"] += len(cloudpickle.dumps(job)) / len(cluster.workers) / 1e6
        return submit(cluster, share, job)

    def counting_results(cluster, shares, job):
        counts["rounds"] += 1
        for result in results(cluster, shares, job):
            counts["received"] += len(pickle.dumps(result)) / len(cluster.workers) / 1e6
            yield result

    Cluster._submit, Cluster.results = counting_submit, counting_results
    fit()
    Cluster._submit, Cluster.results = submit, results
    return counts["rounds"], counts["sent"], counts["received"]


def measure(root, name, workers):
    model, folder = made(root, name, TENTHS[name])
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:

        def fit():
            return sj.read_model(model).fit(folder, client=client)

        rounds = traffic(fit)  # and warms up
        began, own, theirs = time.perf_counter(), time.thread_time(), sum(client.run(time.process_time).values())
        fit()
        seconds, own = time.perf_counter() - began, time.thread_time() - own
        theirs = sum(client.run(time.process_time).values()) - theirs
        idle, _ = best_of(lambda: client.gather([client.submit(abs, 0, pure=False) for _ in range(100)]))
    print_row(name, f"{COHORTS[name][2] * TENTHS[name] // 10:,}", workers, seconds, theirs, own, *rounds, idle)


if __name__ == "__main__":
    os.environ["POLARS_MAX_THREADS"] = "1"  # for the workers
    print_row(
        "Cohort",
        "Size",
        "Workers",
        "Fit, s",
        "Workers' CPU, s",
        "Client's, s",
        "Rounds",
        "MB out",
        "MB back",
        "100 empty tasks, s",
    )
    for name in sys.argv[2:] or TENTHS:
        for workers in (1, 2):
            measure(sys.argv[1], name, workers)
