"""A real Slurm cluster on loopback, with its own munge key, in one folder."""

import contextlib
import os
import subprocess

from tests.support.engines import ROOT, TIMEOUT_S, free_port, listening, need, server, until

# The GPUs are device nodes that every machine has. No job opens them.
NODES = {"gpu1": "gpu:h100:1,gpu:a100:1", "gpu2": "gpu:1", "plain": None}
GRES = """
NodeName=gpu1 Name=gpu Type=h100 File=/dev/null
NodeName=gpu1 Name=gpu Type=a100 File=/dev/zero
NodeName=gpu2 Name=gpu File=/dev/full
"""
SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={port}
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmdLogFile={folder}/slurmd-%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
GresTypes=gpu
PropagateResourceLimits=NONE
SchedulerParameters=batch_sched_delay=0,sched_interval=1,nohold_on_prolog_fail
Prolog={folder}/prolog
"""
# A daemon listens on the address of its host's name, so each gets a name that means loopback.
AS_LOCALHOST = ["unshare", "--uts", "sh", "-ec", 'hostname localhost; exec "$@"', "sh"]


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH", "BENCH_"))}
        self.env = kept | {"SLURM_CONF": str(folder / "slurm.conf")}

    def __call__(self, *command, check=True, env=None):
        done = subprocess.run(
            command,
            env=self.env | (env or {}),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip() if check else done

    def node(self, name, field):
        return self("sinfo", "--noheader", f"--nodes={name}", "--partition=main", f"--format={field}")

    def wait_for_jobs(self):
        until(lambda: not self("squeue", "--noheader"))


@contextlib.contextmanager
def cluster(folder):
    """Its prolog is the recipe, with the settings in FOLDER/NODE.env for a node that has that file."""
    need("munged", "slurmctld", "slurmd", "sbatch", "unshare")
    slurm, port = Slurm(folder), free_port()
    lines = [SETTINGS.format(folder=folder, port=port)]
    for name, gres in NODES.items():
        lines.append(
            f"NodeName={name} NodeAddr=127.0.0.1 Port={free_port()}" + (f" Gres={gres}" if gres else "")
        )
    lines += ["PartitionName=main Nodes=ALL Default=YES", "PartitionName=second Nodes=gpu1", ""]
    (folder / "slurm.conf").write_text("\n".join(lines))
    (folder / "gres.conf").write_text(GRES)
    (folder / "state").mkdir()
    script(
        folder / "prolog",
        f"export BENCH_SETTINGS={folder}/$SLURMD_NODENAME.env\n"
        f'[ ! -e "$BENCH_SETTINGS" ] || exec {ROOT}/compose/slurm-prolog.sh 2>{folder}/prolog.log',
    )
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    munged = ["munged", "--foreground", *(f"--{flag}={folder}/munge.{end}" for flag, end in files.items())]
    folder.chmod(0o755)
    with contextlib.ExitStack() as stack:
        stack.enter_context(server(munged, (folder / "munge.sock").exists))
        stack.enter_context(
            server([*AS_LOCALHOST, "slurmctld", "-D"], lambda: listening(port), env=slurm.env)
        )
        for name in NODES:
            command = [*AS_LOCALHOST, "slurmd", "-D", "-N", name]
            stack.enter_context(server(command, lambda n=name: slurm.node(n, "%T") == "idle", env=slurm.env))
        stack.callback(slurm.wait_for_jobs)
        stack.callback(slurm, "scancel", "--user=root")
        yield slurm


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)
