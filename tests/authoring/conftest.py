import pytest

from kdbench import registry


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    """What a test registers is gone after it."""
    copies = {kind: registry.known(kind) for kind in ("task", "method", "backbone")}
    monkeypatch.setattr(registry, "_components", copies)
