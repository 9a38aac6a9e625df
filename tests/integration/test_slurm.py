import re
import signal
import subprocess

import psutil

from support import KDBENCH, command, predictions_in, wait_until

# Long enough for a job to be caught between two checkpoints.
SETTINGS = ["training.epochs=150", "training.checkpoint_seconds=0.3", "search.prune=false"]


def words_for(brains, workspace, *more):
    words = ["run", "brain-age-demo", "--data", brains, "--workspace", workspace, "--folds", "0"]
    words += ["--methods", "tf-kd", "--trials", "2", *more]
    return [*map(str, words), *(word for setting in SETTINGS for word in ("--set", setting))]


ON_SLURM = ["--slurm", "--set", "slurm.partition=short", "--set", "slurm.gpus=0"]


def queue():
    lines = subprocess.check_output(["squeue", "-h", "-o", "%i %j"], text=True).splitlines()
    return dict(line.split()[::-1] for line in lines)


def test_a_search_with_a_teacher_survives_a_requeue_and_a_killed_coordinator(
    slurm, brains, tmp_path
):
    workspace = tmp_path / "on slurm"
    words = words_for(brains, workspace, *ON_SLURM, "--set", "slurm.time_minutes=7")
    first = psutil.Popen([*KDBENCH, *words])
    checkpoint = wait_until(lambda: next(workspace.glob("jobs/*/checkpoint.pt"), None))
    [number] = [number for name, number in queue().items() if checkpoint.parent.name in name]
    # What SLURM sends shortly before a job's time runs out.
    subprocess.run(["scancel", "--signal=USR2", number], check=True)
    first.kill()
    first.wait()

    def description():
        return subprocess.check_output(["scontrol", "show", "job", number], text=True)

    wait_until(lambda: "Restarts=1" in description())
    assert not (checkpoint.parent / "job.json").exists()
    second = command(*words)
    assert second.returncode == 0, second.stderr
    assert re.search(
        r"JobState=COMPLETED.*TimeLimit=00:07:00.*Partition=short", description(), re.S
    )
    everything = subprocess.check_output(
        ["squeue", "-h", "-t", "all", "-o", "%j"], text=True
    ).split()
    # Four trials, the teacher's outputs and the test, each submitted once.
    assert len(everything) == len(set(everything)) == 6

    assert command(*words_for(brains, tmp_path / "local")).returncode == 0
    assert predictions_in(workspace) == predictions_in(tmp_path / "local")


def test_ctrl_c_cancels_the_jobs_and_a_refusal_is_one_message(slurm, brains, tmp_path):
    process = psutil.Popen([*KDBENCH, *words_for(brains, tmp_path, *ON_SLURM)])
    wait_until(lambda: len(queue()) == 2)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    wait_until(lambda: not queue())
    assert not list(tmp_path.glob("jobs/*/job.json"))

    refused = command(*words_for(brains, tmp_path, *ON_SLURM, "--set", "slurm.partition=nowhere"))
    assert refused.returncode == 2
    assert "invalid partition specified: nowhere" in refused.stderr.splitlines()[-1]
