"""A real Slurm cluster of one node, which listens on loopback only and leaves nothing behind."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])


class Unavailable(Exception):
    pass


def own_loopback():
    """The daemons listen where the machine's name points. Gives a name, its address, and how to start one under it."""
    name = socket.gethostname().partition(".")[0]
    with suppress(OSError):
        if ipaddress.ip_address(address := socket.gethostbyname(name)).is_loopback:
            return name, address, []
    return "localhost", "127.0.0.1", ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]


def configuration(folder, name, address):
    with socket.create_server((address, 0)) as first, socket.create_server((address, 0)) as second:
        controller_port, node_port = first.getsockname()[1], second.getsockname()[1]
    settings = {
        "ClusterName": "normcheck",
        "SlurmctldHost": f"{name}({address})",
        "SlurmctldPort": controller_port,
        "SlurmdPort": node_port,
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",
        "AuthInfo": f"socket={folder}/munge.socket",
        "SlurmUser": getpass.getuser(),
        "SlurmdUser": getpass.getuser(),
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder / "node",
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "node.pid",
        "ProctrackType": "proctrack/linuxproc",  # since cgroups may not be ours to make
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SlurmdParameters": "config_overrides",  # so that it takes four jobs at once on any machine
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        "MinJobAge": 16,  # sbatch --wait asks at least twice in this time
        "NodeName": f"node NodeHostname={name} NodeAddr={address} CPUs=4",
        "PartitionName": "all Nodes=node Default=YES",
    }
    return "".join(f"{key}={value}\n" for key, value in settings.items())


@contextmanager
def local_slurm(folder):
    """Gives the environment in which Slurm's commands reach it. Raises Unavailable."""
    programs = ("munged", "mungekey", "slurmctld", "slurmd", "sbatch")
    if not all(shutil.which(program, path=PATH) for program in programs):
        raise Unavailable("needs the packages slurmctld, slurmd, slurm-client and munge")
    name, address, under_name = own_loopback()
    (folder / "slurm.conf").write_text(configuration(folder, name, address))
    env = {key: value for key, value in os.environ.items() if not key.startswith(("SLURM_", "SBATCH_"))}
    env.update(PATH=PATH, SLURM_CONF=str(folder / "slurm.conf"))

    def start(*command, is_up):
        daemon = stack.enter_context(subprocess.Popen(command, env=env, cwd=folder, stdout=log, stderr=log))
        stack.callback(daemon.terminate)
        deadline = time.monotonic() + 60
        while not is_up():
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise Unavailable(f"{' '.join(command)} did not come up:\n{(folder / 'log').read_text()[-2000:]}")
            time.sleep(0.1)

    def node_state():
        return subprocess.run(["sinfo", "--noheader", "--format=%T"], env=env, capture_output=True).stdout.strip()

    with open(folder / "log", "w") as log, ExitStack() as stack:
        subprocess.run(["mungekey", f"--keyfile={folder}/munge.key"], env=env, check=True)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munge = folder / "munge.socket"
        start("munged", "--foreground", "--force", f"--socket={munge}", *files, is_up=munge.exists)
        start(*under_name, "slurmctld", "-D", is_up=node_state)
        start(*under_name, "slurmd", "-D", "-N", "node", is_up=lambda: node_state() == b"idle")
        stack.callback(subprocess.run, ["scancel", "--partition=all"], env=env)
        yield env
