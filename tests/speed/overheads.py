"""What the runner costs beside the training: for a job, for a plan, and for a large cohort."""

import csv
import json
import time

import numpy as np

from speed.measuring import kdbench

SMALL = ("brain-age-demo", "--set=training.epochs=1", "--folds", 0)


def write_cohort(folder, count, shape=(24, 28, 24)):
    """Volumes of noise, by default at 8 mm. Gives their table."""
    chance, rows = np.random.default_rng(count), []
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        np.save(folder / f"{number}.npy", chance.standard_normal(shape, np.float32).astype("f2"))
        rows.append((f"{number}.npy", round(chance.uniform(20, 80), 1), f"person-{number}"))
    with (folder / "scans.csv").open("w", newline="") as table:
        csv.writer(table).writerows([("path", "age", "subject"), *rows])
    return folder / "scans.csv"


def of_a_job(folder):
    """From two runs that differ in their number of seeds, less the time within their epochs."""
    table, outside = write_cohort(folder, 60, (48, 56, 48)), {}
    for count in (2, 22):
        space = folder / str(count)
        cost = kdbench(
            *("run", "brain-age-small", "--data", table, "--workspace", space, "--workers", 1),
            *("--methods", "ldl", "--folds", 0, "--seeds", ",".join(map(str, range(count)))),
            *("--set=training.epochs=2", "--set=training.checkpoint_seconds=0"),
            "--set=data.preprocessed=true",
        )
        records = (json.loads(file.read_text()) for file in space.glob("jobs/*/job.json"))
        outside[count] = cost.seconds - sum(record["seconds"] for record in records)
    print(
        f"a job's fixed cost: {(outside[22] - outside[2]) / 20:.2f} s, "
        "with two checkpoints, its logging and its 19 predictions"
    )


def of_a_plan(folder):
    from support import plan_for, steps_of

    table = write_cohort(folder, 3655)
    for seeds in (34, 334):
        plan = plan_for(
            SMALL[0], table, folder / "space", {"seeds": range(seeds), "protocol.folds": 5}
        )
        started = time.perf_counter()
        jobs = {step.job.id for step in steps_of(plan)}
        print(f"planning {len(jobs)} jobs on 3,655 scans: {time.perf_counter() - started:.2f} s")


def of_a_cohort(folder):
    for count in (3600, 36_000):
        own = folder / str(count)
        words = (*SMALL[:2], "--data", write_cohort(own, count), "--workspace", own / "space")
        words += ("--set=data.crop_mm=0",)
        print(f"{count} volumes, {count * 24 * 28 * 24 * 4 / 1e9:.2f} GB in float32")
        print(f"  inspect: {kdbench('inspect', *words)}")
        print(f"  prepare: {kdbench('prepare', *words)}")
        training = ("--folds", 0, "--methods", "ldl", "--set=protocol.folds=10")
        print(f"  run, one epoch: {kdbench('run', *words, *training)}")
        print(f"  run again: {kdbench('run', *words, *training)}")
        for command in ("status", "clean"):
            print(f"  {command}: {kdbench(command, '--workspace', own / 'space')}")
