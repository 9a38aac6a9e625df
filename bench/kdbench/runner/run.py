"""The coordinator: prepare, plan, train what is missing, publish."""

from collections.abc import Sequence

from kdbench.runner.comparison import write_comparison
from kdbench.runner.devices import device_slots
from kdbench.runner.display import say
from kdbench.runner.plan import Plan
from kdbench.runner.preparation import Preparation
from kdbench.runner.publish import Publisher
from kdbench.runner.request import Request
from kdbench.runner.rows import rows_of
from kdbench.runner.schedule import Failure, Schedule
from kdbench.runner.steps import Predict, Step, Train
from kdbench.runner.workers import Workers
from kdbench.runner.workspace import Workspace


def run_suite(
    request: Request, workspace: Workspace, workers: int | None = None, devices: Sequence[str] = ()
) -> list[Failure]:
    # Mistakes in the suite show before the hours of preparation.
    suite = request.load()
    rows = rows_of(suite)
    slots = device_slots(devices, workers, suite.recipe.threads)
    publisher = Publisher(workspace)

    def publish(step: Step) -> None:
        publisher.job(step.job.id, step.test.digest if isinstance(step, Predict) else None)

    with workspace.held():
        preparation = Preparation(workspace.prepared(suite.task.name), workers)
        dataset = suite.task.split(suite.task.prepare(request.data, preparation))
        plan = Plan(request, suite, rows, dataset, workspace)
        graph = plan.graph()
        missing = {step.job.id for step in graph if isinstance(step, Train)}
        finished = {cell.job.id for cell in plan.cells} - missing
        where = f", on {len(slots)} × {slots[0].partition(':')[0]}" if missing else ""
        say(f"Jobs: {len(finished)} finished before, {len(missing)} to train{where}.")
        with Workers(slots, suite.recipe.threads) as pool:
            failures = Schedule(graph, pool, publish).run()
        write_comparison(plan)
        publisher.everything()
    return failures
