"""plait doctor under a real srun, mpirun and torchrun."""

import json
import os
import shutil
import subprocess
import unittest

from bed.case import main
from bed.slurm import start_slurm
from clinic import PLAIT, DoctorTest

RATE = "300mbit"
TORCHRUN = shutil.which("torchrun")


class Slurm(DoctorTest):
    def begin(self, names=None):
        self.cluster(3, rate=RATE)
        self.slurm = self.usual | start_slurm(self.hosts, self.scratch, names)

    def srun(self, options, *words, status):
        job = self.hosts.launch(["srun", *options.split(), *words], [0], self.slurm, torchrun=False)
        return self.finish(job, status, timeout=180)[0].output

    def test_a_healthy_cluster(self):
        self.begin()
        self.report = json.loads(self.srun("-N 3 -n 5", PLAIT, "doctor", "--json", status=0))
        self.expect()
        self.assertEqual([host["ranks"] for host in self.report["hosts"]], [2, 2, 1])
        self.assertEqual(self.report["allreduce"], {"error": None, "ranks": 5, "wrong": 0})
        text = self.srun("-N 1 -n 2", PLAIT, "doctor", status=0)
        self.assertEqual(text.count("Healthy: no problem in a check of 1 host."), 1)

    def test_the_hosts_to_leave_out_have_names_that_slurm_takes(self):
        self.begin(names=["host0", "gpu1", "gpu2"])
        for host in self.hosts.hosts:
            host.sh(f"echo {self.path.address(1)} gpu1 >>/etc/hosts")
        self.hosts.hosts[2].sh(
            "tc qdisc replace dev eth0 root tbf rate 50mbit burst 80000 latency 20ms"
        )
        self.report = json.loads(self.srun("-N 3", PLAIT, "doctor", "--json", status=1))
        self.expect(("slow", "warning", "gpu2"), leave_out=["gpu2"])
        without = "-N 2 --exclude " + ",".join(self.report["leave_out"])
        self.assertIn("Healthy", self.srun(without, PLAIT, "doctor", status=0))

    def test_a_rank_that_is_shut_out_does_not_end_the_step_before_the_report(self):
        self.begin()
        self.path.on_arrival(f"ip saddr {self.path.address(2)} tcp dport 20000-29099 drop", 0)
        words = [PLAIT, "doctor", "--timeout=3", "--json"]
        self.srun(f"-N 3 --kill-on-bad-exit --output {self.scratch}/rank%t", *words, status=None)
        self.report = json.loads((self.scratch / "rank0").read_text())
        self.expect(("missing", "failure", "host2"), leave_out=["host2"])


class Others(DoctorTest):
    @unittest.skipUnless(TORCHRUN, "torchrun is not on the PATH")
    def test_torchrun_with_either_rendezvous(self):
        self.cluster(2, rate=RATE)
        for options in (
            "--node-rank {node} --master-addr host0 --master-port 4000",
            "--rdzv-backend c10d --rdzv-endpoint host0:4100 --rdzv-id job",
        ):

            def words(node, options=options):
                shape = ["--nnodes", "2", "--nproc-per-node", "2", "--no-python"]
                where = options.format(node=node).split()
                return [TORCHRUN, *shape, *where, PLAIT, "doctor", "--json"]

            env = {"HOME": str(self.scratch)}
            outcomes = self.finish(self.hosts.launch(words, env=env, torchrun=False), timeout=300)
            self.report = json.loads("".join(outcome.output for outcome in outcomes.values()))
            self.assertEqual(self.report["allreduce"], {"error": None, "ranks": 4, "wrong": 0})

    def test_mpirun(self):
        """Its agent enters the second host by files that keep that host's namespaces."""
        hosts = self.cluster(2, rate=RATE)
        kept = [os.open(f"/proc/{hosts[1].pid}/ns/{name}", os.O_RDONLY) for name in ("net", "uts")]
        for descriptor in kept:
            self.addCleanup(os.close, descriptor)
        script = "echo $$; exec sleep 300"
        holder = hosts[0].popen(["sh", "-c", script], pass_fds=kept, stdout=subprocess.PIPE)
        files = f"/proc/{holder.stdout.readline().strip()}/fd"
        agent = self.scratch / "agent"
        enter = f"nsenter --net={files}/{kept[0]} --uts={files}/{kept[1]}"
        agent.write_text(f'#!/bin/sh\nshift\nexec {enter} sh -c "$*"\n')
        agent.chmod(0o755)
        words = ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none"]
        words += ["--mca", "plm_rsh_agent", agent, "-H", "host0,host1", PLAIT, "doctor", "--json"]
        job = self.hosts.launch(words, layout=[0], env=self.usual, torchrun=False)
        self.report = json.loads(self.finish(job)[0].output)
        self.assertEqual([host["name"] for host in self.report["hosts"]], ["host0", "host1"])
        self.assertEqual(self.report["allreduce"], {"error": None, "ranks": 2, "wrong": 0})


if __name__ == "__main__":
    main()
