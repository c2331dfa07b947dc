"""A real SLURM of one node. Its files are in one folder, and its daemons listen on loopback alone."""

import contextlib
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "srun", "squeue", "sinfo", "scontrol", "scancel")
PATIENCE_SECONDS = 300
CONFIG = """
ClusterName=made
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
PlugStackConfig={folder}/plugstack.conf
MailProg=/bin/true
AccountingStorageType=accounting_storage/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MessageTimeout=60
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=node Default=YES
PartitionName=small Nodes=node MaxTime=30 MaxMemPerNode=2000
PartitionName=urgent Nodes=node PriorityTier=2
PartitionName=closed Nodes=node State=DOWN
"""


def can_start():
    """SLURM's daemons bind to what the computer's name resolves to, so that has to be 127.0.0.1."""
    if not all(map(shutil.which, PROGRAMS)) or os.geteuid():
        return False
    with contextlib.suppress(OSError):
        return socket.gethostbyname(socket.gethostname()) == "127.0.0.1"
    return False


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def command(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True, timeout=PATIENCE_SECONDS).stdout.strip()


def jobs(states="pending,running,suspended,completing"):
    return command("squeue", "--noheader", "--array", f"--states={states}", "--format=%i").split()


def cancel_all():
    if left := jobs():
        command("scancel", *left)
    wait_for(lambda: not jobs())


@contextlib.contextmanager
def running(monkeypatch):
    """SLURM's commands reach it through SLURM_CONF."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))  # short, for the sockets
        _write_config(folder)
        for name in [name for name in os.environ if name.startswith(("SLURM_", "SBATCH_", "SQUEUE_", "SCANCEL_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        munge = ["munged", "--foreground", f"--socket={folder}/munge.socket", *files]
        daemons = [stack.enter_context(_daemon(folder, *munge))]

        def is_up(condition):
            assert all(each.poll() is None for each in daemons), [log.read_text() for log in folder.glob("*.log")]
            return condition()

        wait_for(lambda: is_up((folder / "munge.socket").exists))
        daemons.append(stack.enter_context(_daemon(folder, "slurmctld", "-D")))
        daemons.append(stack.enter_context(_daemon(folder, "slurmd", "-D", "-N", "node")))
        wait_for(lambda: is_up(lambda: "idle" in subprocess.getoutput("sinfo --noheader --format=%T").split()))
        assert_only_loopback(psutil.Process(each.pid) for each in daemons)
        stack.callback(wait_for, lambda: not list((folder / "spool").glob("node_*")))  # each slurmstepd has a socket
        stack.callback(cancel_all)
        yield


def assert_only_loopback(processes):
    listening = [each.laddr.ip for process in processes for each in process.net_connections() if not each.raddr]
    assert listening and all(ipaddress.ip_address(ip).is_loopback for ip in listening), listening


def _write_config(folder):
    folder.chmod(0o755)  # munged insists that anyone can reach its socket
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    (folder / "state").mkdir()
    (folder / "spool").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = {"controller_port": first.getsockname()[1], "node_port": second.getsockname()[1]}
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, host=host, **ports))


@contextlib.contextmanager
def _daemon(folder, *words):
    with (folder / f"{words[0]}.log").open("w") as log:
        process = subprocess.Popen(words, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()
        process.wait()
