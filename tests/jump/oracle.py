"""The likelihood written from its definition: every component in one dense matrix, and scipy's exponential.

It shares nothing with the package but the meaning of a model and of its result.
"""

from itertools import pairwise, product

import numpy as np
import pandas as pd
from scipy.linalg import expm


class Oracle:
    def __init__(self, model, result):
        self.model, self.result = model, result
        self.components = list(model.components)
        self.names = [each.name for each in self.components]
        self.states = list(product(*([str(state) for state in each.states] for each in self.components)))
        self.rates, self.weights = {}, {}
        for row in result["baseline"]:
            self.rates.setdefault((row["component"], row["from"], row["to"]), []).append(row)
        for row in result["coefficients"]:
            self.weights.setdefault((row["component"], row["from"], row["to"]), {})[row["term"]] = row["estimate"]
        self.cuts = sorted({row["start"] for row in result["baseline"] if row.get("start")})

    def is_dead(self, state):
        return any(value in map(str, each.terminal) for each, value in zip(self.components, state, strict=True))

    def baseline(self, key, time):
        return [row["rate"] for row in self.rates[key] if row["start"] == 0 or row["start"] < time][-1]

    def jumps(self, time, covariates):
        """Yield (from, to, component, rate) over the joint states."""
        for i, state in enumerate(self.states):
            values = {**covariates, **{f"{name}[{value}]": 1.0 for name, value in zip(self.names, state, strict=True)}}
            for key in self.rates if not self.is_dead(state) else ():
                position = self.names.index(key[0])
                if state[position] == key[1]:
                    terms = self.weights.get(key, {}).items()
                    power = sum(
                        weight * np.prod([values.get(part, 0.0) for part in term.split(":")]) for term, weight in terms
                    )
                    after = (*state[:position], key[2], *state[position + 1 :])
                    yield i, self.states.index(after), position, self.baseline(key, time) * np.exp(power)

    def is_timed(self, position, value):
        component = self.components[position]
        return component.continuous or value in map(str, component.exact or ())

    def generator(self, time, covariates, watched):
        matrix = np.zeros((len(self.states),) * 2)
        for i, j, position, rate in self.jumps(time, covariates):
            matrix[i, i] -= rate
            if not (watched and self.is_timed(position, self.states[j][position])):
                matrix[i, j] += rate
        return matrix

    def transition(self, begin, end, covariates, watched=False):
        matrix = np.eye(len(self.states))
        for low, high in pairwise([begin, *(cut for cut in self.cuts if begin < cut < end), end]):
            matrix = matrix @ expm(self.generator(high, covariates, watched) * (high - low))
        return matrix

    def reading(self, position, cell, true, is_first):
        component = self.components[position]
        named = [str(state) for state in (component.censored or {}).get(cell, [cell])]
        rows = [
            row for row in self.result["misclassification"] if (row["component"], row["true"]) == (component.name, true)
        ]
        chances = {} if is_first else {row["recorded"]: row["probability"] for row in rows}
        chances[true] = 1 - sum(chances.values())
        return sum(chances.get(state, 0.0) for state in named)

    def evidence(self, row, is_first=False):
        """Each joint state's chance of giving the row's cells."""
        chances = np.ones(len(self.states))
        shown = [position for position, name in enumerate(self.names) if not pd.isna(row[name])]
        says_dead = any(row[self.names[position]] in map(str, self.components[position].terminal) for position in shown)
        for i, state in enumerate(self.states):
            for position in shown:
                chances[i] *= self.reading(position, row[self.names[position]], state[position], is_first)
                if self.is_dead(state) and not says_dead and not self.components[position].continuous:
                    chances[i] = 0.0
        return chances

    def initial(self, row):
        shares = {(each["component"], each["state"]): each["probability"] for each in self.result.get("initial", [])}
        vector = self.evidence(row, is_first=True) * [
            np.prod([shares.get(pair, 1.0) for pair in zip(self.names, state, strict=True)]) * (not self.is_dead(state))
            for state in self.states
        ]
        return vector / vector.sum()

    def covariates(self, row):
        return {name: value for name, value in row.items() if name not in self.names}

    def steps(self, rows):
        """Yield the matrix that takes the forward vector from each row to the next."""
        time, latest = self.model.time, dict(rows[0])
        for before, row in pairwise(rows):
            matrix = self.transition(before[time], row[time], self.covariates(before), watched=True)
            for position, name in enumerate(self.names):
                if self.is_timed(position, row[name]) and not pd.isna(row[name]) and row[name] != latest[name]:
                    entry = np.zeros_like(matrix)
                    for i, j, jumper, rate in self.jumps(row[time], self.covariates(before)):
                        entry[i, j] = rate * (jumper == position)
                    matrix = matrix @ entry
                if row[name] in map(str, self.components[position].states):
                    latest[name] = row[name]
            yield matrix * self.evidence(row)

    def filtered(self, rows):
        """The log-likelihood of one subject's rows, and the state at the last of them."""
        vector, loglik = self.initial(rows[0]), 0.0
        for matrix in self.steps(rows):
            vector = vector @ matrix
            loglik += np.log(vector.sum())
            vector /= vector.sum()
        return loglik, vector

    def loglik(self, visits):
        return sum(self.filtered(rows)[0] for rows in subjects_of(visits, self.model))


def subjects_of(visits, model):
    return [rows.sort_values(model.time).to_dict("records") for _, rows in visits.groupby(model.subject)]
