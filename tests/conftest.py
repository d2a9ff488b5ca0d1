import gc
import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_PROVIDERS = ("OPENAI_", "ANTHROPIC_", "AZURE_", "AWS_", "GOOGLE_", "CLOUD", "RAY_")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test writes into the checkout, or finds a real key or server through the environment."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(_PROVIDERS) or name.upper().endswith(("_API_KEY", "_PROXY")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def no_backoff(monkeypatch):
    for name in ("BACKOFF", "RATE_LIMIT_BACKOFF"):
        monkeypatch.setattr(f"episem.models.client.{name}", lambda _: 0)


@pytest.fixture
def no_page(monkeypatch):
    """For large runs whose page is not looked at. It takes a third of their time."""
    monkeypatch.setattr("episem.studies.benchmark.results.BenchmarkResults.page", lambda _: ())


@pytest.fixture(autouse=True, scope="module")
def settled_heap():
    """Libraries and cached suites stay for good, and every garbage collection would otherwise walk them again."""
    gc.collect()
    gc.freeze()
