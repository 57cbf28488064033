import pytest
from hypothesis import HealthCheck, settings

# The first example of a test may compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def unpooled(monkeypatch):
    """Hazard fits keep their sums at every event, so that intervals can be checked against exact formulas."""
    monkeypatch.setattr("sojourn.hazards.fitting.baselines.FEWEST_POOLED", 1)
