import pytest


@pytest.fixture(autouse=True)
def no_waiting_for_more_calls(monkeypatch):
    monkeypatch.setattr("episem.agents.external.gateway.GATHER_SECONDS", 0)
