import ast
from pathlib import Path

import kdbench
import kdbench_leaderboard
from kdbench.registry import known


def test_the_engine_never_names_a_task():
    files = [
        file
        for package in (kdbench, kdbench_leaderboard)
        for file in Path(package.__file__).parent.rglob("*.py")
    ]
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
    assert len(known("task")) > 1
    assert not texts & set(known("task"))
