import os

from hypothesis import HealthCheck, settings

# There is a worker for each core, so BLAS's own threads would only spin. NumPy reads this on import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
