"""The steps that are still to do, each with the one that has to end first."""

from collections import defaultdict

from kdbench.runner.jobs import Job
from kdbench.runner.plan import Plan
from kdbench.runner.steps import Predict, Step, Teach, Train


class Graph:
    """It can grow while it runs. Asking for the same work again gives the same step."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._workspace = plan, plan.workspace
        self.needs: dict[Step, Step | None] = {}
        self.followers: dict[Step, list[Step]] = defaultdict(list)
        # In the order of their addition, each with its rank. Lower ranks run first.
        self.ranked: list[tuple[int, Step]] = []
        self._named: dict[str, Step] = {}
        self._latest: dict[str, Step] = {}
        # Finding that out reads the weights, and every student asks it of its teacher.
        self._done: set[str] = set()

    @classmethod
    def of_cells(cls, plan: Plan) -> "Graph":
        graph = cls(plan)
        for cell in plan.cells:
            test = Predict(cell.job, plan.workspace, cell.fold.test)
            if plan.request.split == "test" and not test.done:
                graph._add(test, graph.train(cell.job), rank=0)
            elif not test.files.record.exists():
                graph.train(cell.job)
        return graph

    def train(
        self, job: Job, until: int | None = None, rank: int = 0, label: str | None = None
    ) -> Step | None:
        """The step that gives the job's model, or its curves up to `until`. None if they exist."""
        step = Train(job, self._workspace, self._plan.record, until, label)
        if step.name in self._named:
            return self._named[step.name]
        if step.name in self._done or step.done:
            self._done.add(step.name)
            return None
        # One job's steps share a checkpoint, so they take turns.
        needed = self._latest.get(job.id) or self._lesson(job, rank)
        self._latest[job.id] = step
        return self._add(step, needed, rank)

    def _lesson(self, job: Job, rank: int) -> Step | None:
        if job.teacher is None:
            return None
        if not job.replays:
            return self.train(job.teacher, rank=rank)
        lesson = Teach(job.teacher, self._workspace, job)
        return self._add(lesson, self.train(job.teacher, rank=rank), rank)

    def _add(self, step: Step, needed: Step | None, rank: int) -> Step:
        if step.name not in self._named:
            self._named[step.name], self.needs[step] = step, needed
            self.ranked.append((rank, step))
            if needed:
                self.followers[needed].append(step)
        return self._named[step.name]
