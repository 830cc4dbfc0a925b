import pytest


@pytest.fixture(params=["native", "portable"])
def either_machine(request, monkeypatch):
    monkeypatch.setenv("DUALS_PORTABLE", str(int(request.param == "portable")))
