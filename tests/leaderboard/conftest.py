import pytest

import kdbench
from kdbench.runner.workspace import Workspace


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    space = Workspace.at(tmp_path_factory.mktemp("workspace"))
    with space.held():
        return space.root


@pytest.fixture
def suite(request):
    return request.node.name


@pytest.fixture
def board(workspace, suite):
    def board(**options):
        return kdbench.leaderboard(suite, workspace=workspace, **options).set_index("method")

    return board
