import pytest

from kdbench.tracking.server import Server, Unreachable


@pytest.mark.parametrize(
    "uri",
    [
        "ada:s3cret@127.0.0.1:1",
        "http://ada:s3cret@127.0.0.1:1",
        "https://s3cret@127.0.0.1:1/mlflow",
        "postgresql://ada:s3cret@p%40ss@127.0.0.1:1/runs",
        "postgresql://127.0.0.1:1/runs?password=s3cret",
    ],
)
def test_no_message_holds_the_password(uri):
    server = Server.at(uri)
    with pytest.raises(Unreachable) as failed, server.reaching():
        raise ValueError(f"no answer from {uri}")
    assert "127.0.0.1:1" in str(failed.value)
    assert "s3cret" not in f"{failed.value} {server} {server!r}"
    assert failed.value.__suppress_context__


def test_the_option_overrides_the_variable(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:1")
    assert str(Server.at(None)) == "http://127.0.0.1:1"
    assert Server.at("") is None
