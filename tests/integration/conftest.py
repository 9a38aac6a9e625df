"""Real servers, started on loopback with folders and ports of their own."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from support import free_port, program, wait_until


@contextmanager
def started(words, log, **options):
    with log.open("ab") as file:
        process = psutil.Popen(list(map(str, words)), stdout=file, stderr=file, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for own in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    own.kill()
        process.wait()


@pytest.fixture(scope="session")
def root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture
def open_folder():
    """Short enough for a socket, and not below a folder that only its owner may enter."""
    with tempfile.TemporaryDirectory(prefix="kdbench-") as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
def postgres(open_folder):
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb, port, data = Path(program("initdb", *folders)), free_port(), open_folder / "postgres"
    data.mkdir()
    owner = {"user": "postgres", "cwd": data} if os.geteuid() == 0 else {}
    if owner:
        shutil.chown(data, "postgres")
    words = [initdb, "-D", data, "-U", "mlflow", "-A", "trust", "--no-sync"]
    subprocess.run(words, check=True, capture_output=True, **owner)
    words = [
        initdb.with_name("postgres"),
        "-D",
        data,
        "-h",
        "127.0.0.1",
        "-p",
        port,
        "-k",
        "",
        "-F",
    ]
    with started(words, open_folder / "postgres.log", **owner):
        ready = [initdb.with_name("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port)]
        wait_until(lambda: subprocess.run(ready).returncode == 0)
        yield f"postgresql+psycopg://mlflow@127.0.0.1:{port}/postgres"


@pytest.fixture
def mlflow_server(postgres, tmp_path):
    """Its port, and a context within which it runs."""
    port, opener = free_port(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    words = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", postgres]
    words += ["--artifacts-destination", tmp_path / "artifacts"]
    words += ["--host", "127.0.0.1", "--port", port, "--workers", 1]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    def answers():
        with suppress(OSError):
            return opener.open(f"http://127.0.0.1:{port}/health").read()

    @contextmanager
    def running():
        with started(words, tmp_path / "mlflow.log", cwd=tmp_path, env=os.environ | quiet) as own:
            wait_until(lambda: answers() or own.poll() is not None)
            assert own.poll() is None
            yield

    return port, running


@pytest.fixture
def slurm(root, open_folder, monkeypatch):
    """One node with two CPUs, in the partition `short`."""
    folder, host = open_folder, socket.gethostname().partition(".")[0]
    daemons = {name: program(name, "/usr/sbin") for name in ("munged", "slurmctld", "slurmd")}
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    (folder / "slurm.conf").write_text(
        f"""ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=cred_expire=5,socket={folder}/munge.socket
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=2
SlurmdParameters=config_overrides
ReturnToService=2
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=short Nodes={host} State=UP
"""
    )
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    munged = [daemons["munged"], "--foreground", f"--socket={folder}/munge.socket"]
    munged += [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
    with started(munged, folder / "munged.log"):
        wait_until((folder / "munge.socket").exists)
        with (
            started([daemons["slurmctld"], "-D"], folder / "slurmctld.log"),
            started([daemons["slurmd"], "-D"], folder / "slurmd.log"),
        ):
            wait_until(lambda: "idle\n" in subprocess.getoutput("sinfo -h -o %T") + "\n")
            yield
            subprocess.run(["scancel", "--user=root"])
            wait_until(lambda: not subprocess.getoutput("squeue -h"))
