"""The baselines that a model file can name."""

from sojourn.baselines.parametric import Gompertz, LogLogistic, Weibull
from sojourn.baselines.piecewise import Piecewise
from sojourn.baselines.spline import Spline

AnyBaseline = Piecewise | Weibull | LogLogistic | Gompertz | Spline
