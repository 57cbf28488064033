"""The plots of a fit, by name, and why a fit may lack one."""

from collections.abc import Callable, Sequence
from typing import Any

from sojourn.errors import ModelError, listed, suggestion
from sojourn.hazards.questions.checks import HazardRegression
from sojourn.jump.process import JumpProcess
from sojourn.plots import hazards, jump, network, tuning
from sojourn.plots.canvas import Canvas
from sojourn.plots.data import for_checks, for_subject
from sojourn.plots.effect_map import effect_map
from sojourn.plots.effects import effects_of
from sojourn.plots.forest import forest
from sojourn.plots.varying import varying
from sojourn.results.summary import title_of

Names = str | Sequence[str] | None

KINDS = (
    *("graph", "transitions", "forest", "effect_map", "varying", "lags", "baseline", "states"),
    *("timeline", "observed_expected", "path", "cross_validation"),
)


class Plots:
    """The plots of a fit, as `model.plot`. Each returns matplotlib axes, or an array of them if it has several panels.

    Every plot takes `ax`: your own axes, one for each panel. `component`, `event`, `terms`, `stratum` and `drug` take
    a name or a list, and narrow the plot to these. `data` is by default that of the fit, which a loaded fit lacks.
    """

    def __init__(self, model: Any, canvas: Callable[[Any], Canvas] = Canvas) -> None:
        self._model, self._fit, self._canvas = model, model._fit, canvas
        self._is_jump, self._is_hazard = isinstance(model, JumpProcess), isinstance(model, HazardRegression)

    @property
    def kinds(self) -> list[str]:
        """The plots that this fit has."""
        return [kind for kind in KINDS if not self._obstacle(kind)]

    def __call__(self, kind: str | None = None, *arguments: Any, **options: Any) -> Any:
        """Draw a plot by its name: by default the forest or, with no coefficients, the baseline."""
        kind = kind or ("forest" if self._fit.result.tables.get("coefficients") else "baseline")
        if kind not in KINDS:
            raise ModelError(f'There is no plot "{kind}". {suggestion(str(kind), KINDS, "plots")}')
        return getattr(self, kind)(*arguments, **options)

    def __repr__(self) -> str:
        return f"<The plots of a {self._fit.result.model} fit: {', '.join(self.kinds) or 'none'}>"

    def graph(self, component: Names = None, *, level: float = 0.95, ax: Any = None) -> Any:
        """Which components drive which, with the hazard ratios. If the model has only one, its `transitions`.

        `component` keeps the arrows into and out of those that it names.
        """
        canvas = self._begin("graph", ax)
        if len(self._fit.state.rates.graph.nodes) == 1:
            return self.transitions(component, ax=ax)
        network.influence_graph(canvas, self._fit.state, effects_of(self._fit.result, level), component, level)
        return canvas.finished()

    def transitions(self, component: Names = None, *, ax: Any = None) -> Any:
        """One component's states, and the rates of the jumps between them with typical covariates."""
        jump.transitions(canvas := self._begin("transitions", ax), self._model, component)
        return canvas.finished()

    def forest(
        self, terms: Names = None, *, component: Names = None, event: Names = None, level: float = 0.95, ax: Any = None
    ) -> Any:
        """Hazard ratios with their intervals, by transition or outcome. In additive models, differences in rate."""
        canvas, result = self._begin("forest", ax), self._fit.result
        forest(canvas, effects_of(result, level, terms, component, event), result.multiplicative, level)
        return canvas.finished()

    def effect_map(self, terms: Names = None, *, component: Names = None, event: Names = None, ax: Any = None) -> Any:
        """A heat map of the terms against the outcomes, the transitions, or the bins of effects that vary."""
        canvas, result = self._begin("effect_map", ax), self._fit.result
        effect_map(canvas, effects_of(result, 0.95, terms, component, event), result.multiplicative)
        return canvas.finished()

    def varying(self, terms: Names = None, *, event: Names = None, level: float = 0.95, ax: Any = None) -> Any:
        """Each effect against time, beta(t), or against the rank of a subject's event."""
        canvas, result, model = self._begin("varying", ax), self._fit.result, self._model
        rows = effects_of(result, level, terms, event=event)
        varying(canvas, rows, result.multiplicative, level, hazards.span(model), hazards.time_name(model))
        return canvas.finished()

    def lags(self, drug: Names = None, *, event: Names = None, level: float = 0.95, ax: Any = None) -> Any:
        """The effect of one unit of each drug against the time since it was taken."""
        hazards.lags(canvas := self._begin("lags", ax), self._model, drug, event, level)
        return canvas.finished()

    def baseline(
        self,
        *,
        component: Names = None,
        event: Names = None,
        stratum: Any = None,
        cumulative: bool | None = None,
        until: float | None = None,
        level: float = 0.95,
        ax: Any = None,
    ) -> Any:
        """The baselines with their bands, at typical covariates.

        They are rates, except that those of `Cox` and `Aalen` are cumulative; `cumulative=False` smooths these.
        """
        canvas = self._begin("baseline", ax, component=component, event=event, stratum=stratum, cumulative=cumulative)
        if self._is_jump:
            jump.baseline(canvas, self._model, component, until, level)
        else:
            hazards.baseline(canvas, self._model, cumulative, stratum, event, until, level)
        return canvas.finished()

    def states(
        self,
        data: Any = None,
        *,
        component: Names = None,
        event: Names = None,
        until: float | None = None,
        ax: Any = None,
    ) -> Any:
        """The chance of each state, stacked: for a typical subject, or the mean forecast for the subjects in `data`."""
        canvas = self._begin("states", ax, component=component, event=event)
        if self._is_jump:
            jump.states(canvas, self._model, data, component, until)
        else:
            hazards.states(canvas, self._model, data, event, until)
        return canvas.finished()

    def timeline(self, data: Any = None, *, subject: Any = None, component: Names = None, ax: Any = None) -> Any:
        """A subject's recorded states, and the posterior chance of each between the visits."""
        canvas, given = self._begin("timeline", ax), self._data("timeline", data)[0]
        jump.timeline(canvas, self._model, for_subject(self._model, given, subject), subject, component)
        return canvas.finished()

    def observed_expected(
        self, data: Any = None, y: Any = None, *, component: Names = None, event: Names = None, ax: Any = None
    ) -> Any:
        """A check of fit: the shares in each state over time or, in hazard models, the events in groups of risk."""
        canvas = self._begin("observed_expected", ax, component=component, event=event)
        given = for_checks(self._model, *self._data("observed_expected", data, y))
        if given.remark:
            canvas.remark(given.remark)
        if self._is_jump:
            jump.observed_expected(canvas, self._model, given.X, component)
        else:
            hazards.observed_expected(canvas, self._model, given[:2], event, 0.95)
        return canvas.finished()

    def path(self, data: Any = None, y: Any = None, *, ax: Any = None) -> Any:
        """The coefficients against the strength of the penalty. It solves the model again along the way."""
        canvas, given = self._begin("path", ax), self._data("path", data, y)
        found = tuning.jump_path(self._model, given[0]) if self._is_jump else tuning.hazard_path(self._model, given)
        tuning.path(canvas, *found, self._fit.result)
        return canvas.finished()

    def cross_validation(self, *, ax: Any = None) -> Any:
        """The held-out loss against the strength of the penalty, with the strength that was chosen."""
        canvas, validation = self._begin("cross_validation", ax), tuning.validation_of(self._fit.result)
        assert validation is not None
        tuning.cross_validation(canvas, *validation)
        return canvas.finished()

    def _begin(self, kind: str, ax: Any, **options: Any) -> Canvas:
        model = self._fit.result.model
        if obstacle := self._obstacle(kind):
            others = f" Its plots are {listed(self.kinds, 12)}." if self.kinds else ""
            raise ModelError(f'This {model} fit has no plot "{kind}": {obstacle}.{others}')
        for name, value in options.items():
            if value is not None and (name == "component") != self._is_jump:
                raise ModelError(f'The plot "{kind}" of a {model} fit takes no {name}. Leave it out.')
        return self._canvas(ax)

    def _obstacle(self, kind: str) -> str | None:
        settings, state, result = self._fit.settings, self._fit.state, self._fit.result
        rows, is_jump = result.tables.get("coefficients", []), self._is_jump
        varies = self._is_hazard and settings.varying is not None
        if not result.converged:
            return "it did not converge. Simplify the model, and fit again"
        match kind:
            case _ if kind not in ("forest", "effect_map") and not (is_jump or self._is_hazard):
                return "this model has only plots of its coefficients"
            case "graph" | "transitions" | "timeline" if not is_jump:
                return "only a JumpProcess has components and states"
            case "forest" | "effect_map" | "varying" | "path" if not rows:
                return "it has no coefficients"
            case "observed_expected" if not rows and not is_jump:
                return "it has no coefficients to rank the rows by"
            case "effect_map" if not varies and len({title_of(row) for row in rows}) < 2:
                return "its effects are on one outcome, and constant"
            case "varying" if not varies:
                return "its effects are constant"
            case "lags" if is_jump or not hazards.lag_features(self._model):
                return "it has no exposures with LagBins or LagSpline"
            case "baseline" | "states" if not is_jump and not state.strata:
                return "its strata were too small to be saved"
            case "path" if not result.details.get("strength"):
                return "its estimates are not penalised"
            case "cross_validation" if not tuning.validation_of(result):
                return "no strength of a penalty on its coefficients was chosen by cross-validation"
        return None

    def _data(self, kind: str, data: Any, y: Any = None) -> tuple[Any, Any]:
        if data is not None:
            return data, y
        if arguments := self._fit.data.arguments:
            return arguments[0], arguments[1] if len(arguments) > 1 else None
        raise ModelError(f'The plot "{kind}" needs the data, which this fit no longer has. Pass it: plot.{kind}(data).')
