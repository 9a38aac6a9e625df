"""The coordinator: prepare, tune, train what is missing, publish."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kdbench.errors import JobsFailed, UserError
from kdbench.files import remove_partial_files
from kdbench.runner.board import Board
from kdbench.runner.comparison import Trials, write_comparison
from kdbench.runner.display import say
from kdbench.runner.executors.placement import Placement
from kdbench.runner.graph import Graph
from kdbench.runner.plan import Plan
from kdbench.runner.preparation import Preparation
from kdbench.runner.problems import Problem
from kdbench.runner.publish import Publisher
from kdbench.runner.request import Request
from kdbench.runner.rows import rows_of
from kdbench.runner.schedule import Schedule
from kdbench.runner.search.space import space_of
from kdbench.runner.search.study import Study
from kdbench.runner.search.tuner import Tuner, rows_to_tune
from kdbench.runner.search.winners import stored_winners, winners_table, write_suite
from kdbench.runner.steps import Predict, Step, Teach, Train
from kdbench.runner.workspace import Workspace
from kdbench.tracking.dashboard import Dashboard
from kdbench.tracking.server import Server

# A SLURM job writes at least this many checkpoints within its time limit.
CHECKPOINTS_PER_LIMIT = 8


class Coordinator:
    def __init__(
        self,
        request: Request,
        workspace: Workspace,
        placement: Placement,
        server: Server | None = None,
    ) -> None:
        """Mistakes in the suite show here, before the hours of preparation."""
        if request.mentions_slurm and not placement.slurm:
            raise UserError("The slurm settings take effect only with --slurm. Add that.")
        suite = request.load()
        if placement.slurm:
            often = suite.slurm.time_minutes * 60 / CHECKPOINTS_PER_LIMIT
            sooner = {"checkpoint_seconds": min(suite.recipe.checkpoint_seconds, often)}
            suite = replace(suite, recipe=suite.recipe.model_copy(update=sooner))
        self.suite, self._rows = suite, rows_of(suite)
        for row in rows_to_tune(suite, self._rows) if suite.search.trials else ():
            space_of(suite, row)
        self._request, self.workspace, self.placement = request, workspace, placement
        self.pool = placement.pool(suite, workspace)
        self._publisher = Publisher(workspace, server)
        self._board = Board(workspace, request.command(), self.pool.size)
        self._failures: dict[str, str] = {}

    def run(self) -> None:
        """Raises JobsFailed once all that could finish has finished."""
        with self._working() as plan:
            trials: Trials = {}
            if self.suite.search.trials:
                tuner = self._tune(plan)
                plan, trials = replace(plan, winners=tuner.winners), tuner.trials()
            else:
                plan = replace(plan, winners=stored_winners(plan))
            self._train(plan)
            write_comparison(plan, trials)
        if self._failures:
            raise JobsFailed(self._failures)

    def search(self, output: Path | None) -> pd.DataFrame:
        """Tune, and give the winners. No test data is predicted."""
        if not self.suite.search.trials:
            raise UserError("Say how many trials each method gets, with --trials N.")
        if not any(row.backbone for row in self._rows):
            raise UserError("There is nothing to tune: floors choose their own penalties.")
        with self._working() as plan:
            tuner = self._tune(plan)
        if self._failures:
            raise JobsFailed(self._failures)
        if output:
            write_suite(plan, tuner.winners, output)
            run = replace(self._request, suite=output, settings={}, split="test")
            say(f"Wrote {output}. To test the winners: {run.command()}")
            if self.suite.baseline not in {row.name for row in self._rows}:
                say(f"For a verdict, first search {self.suite.baseline} with them.", "yellow")
        return winners_table(plan, tuner)

    def plan(self) -> Plan:
        """The caller holds the workspace."""
        task, local = self.suite.task, not (self.placement.slurm or self.placement.executor)
        folder = self.workspace.prepared(task.name)
        preparation = Preparation(folder, self.placement.workers if local else None)
        dataset = task.split(task.prepare(self._request.data, preparation))
        return Plan(self._request, self.suite, self._rows, dataset, self.workspace)

    @contextmanager
    def _working(self) -> Iterator[Plan]:
        with self.workspace.held():
            for folder in (self.workspace.root, self.workspace.studies):
                remove_partial_files(folder)
            self._board.announce("preparing the data")
            plan = self.plan()
            with self.pool:
                yield plan
            self._board.announce("publishing")
            self._publisher.catch_up()
            self._board.announce("")

    def _tune(self, plan: Plan) -> Tuner:
        board, dashboard = self._board, Dashboard(self.workspace.optuna)
        counted: set[tuple[str, int]] = set()

        def changed(study: Study) -> None:
            study.save()
            ended = [n for n, trial in enumerate(study.trials) if trial.state != "running"]
            fresh = [n for n in ended if (study.record.label, n) not in counted]
            counted.update((study.record.label, n) for n in fresh)
            for number in fresh:
                self._count_trial(study, number)
            if study.finished:
                tuner.discard_losers(study)
            if fresh:
                dashboard.publish(study.record)
                self._publisher.study(study.record)

        def ended(step: Step, problem: Problem | None) -> None:
            # A trial that diverges has given its result.
            if problem and problem["kind"] != "diverged":
                self._fail(step, problem)
            tuner.ended(step, problem)

        tuner = Tuner(plan, changed)
        say(f"Tuning {len(tuner.slots)} studies on {self.pool.description}: {self.suite.budget}.")
        with board.stage("Tuning", len(tuner.slots) * self.suite.search.trials, tuner.epochs_left):
            tuner.start()
            Schedule(tuner.graph, self.pool, board).run(ended)
            for label, cause in tuner.without_winner().items():
                self._failures[label] = cause
                board.note(label, label, "blocked", cause)
        for step in tuner.graph.needs:
            if isinstance(step, Teach) and not self._failures:
                step.discard()
        return tuner

    def _count_trial(self, study: Study, number: int) -> None:
        trial, label = study.trials[number], f"{study.record.label}, trial {number}"
        detail: str = trial.state
        if trial.marks and trial.state != "diverged":
            score = "not defined" if trial.score is None else f"{trial.score:.3g}"
            detail += f" after {trial.marks[-1].epochs} epochs, "
            detail += f"validation {study.record.metric} {score}"
        trained_now = trial.job in self._board.entries
        self._board.bars.advance(f"{label}: {detail}" if trained_now else None)
        self._board.note(trial.job, label, "done", detail)

    def _train(self, plan: Plan) -> None:
        graph, board = Graph.of_cells(plan), self._board
        missing = {step.job.id for step in graph.needs if isinstance(step, Train)}
        finished = {cell.job.id: cell.job for cell in plan.cells if cell.job.id not in missing}
        for job in finished.values():
            board.note(job.id, job.label, "done")
        where = f", on {self.pool.description}" if missing else ""
        say(f"Jobs: {len(finished)} finished before, {len(missing)} to train{where}.")
        schedule = Schedule(graph, self.pool, board)

        def ended(step: Step, problem: Problem | None) -> None:
            if problem:
                self._fail(step, problem)
            if isinstance(step, Train):
                detail = "" if problem else board.entries[step.job.id].detail
                board.bars.advance("" if problem else f"{step.label}: {detail}".removesuffix(": "))
            if problem:
                return
            lesson = graph.needs[step]
            if isinstance(lesson, Teach) and all(map(schedule.succeeded, graph.followers[lesson])):
                lesson.discard()
            if isinstance(step, Predict):
                self._publisher.job(step.job.id, step.test.digest)
            elif not any(isinstance(other, Predict) for other in graph.followers[step]):
                self._publisher.job(step.job.id, None)

        with board.stage("Training", len(missing)):
            schedule.run(ended)

    def _fail(self, step: Step, problem: Problem) -> None:
        if isinstance(step, Train) or problem["kind"] != "blocked":
            self._failures[step.label] = problem["cause"]
            say(f"{step.label}: {problem['cause']}", "red")
