from hypothesis import HealthCheck, settings

# The first example of a test may compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
