"""The examples under OpenMP and under Open MPI's own mpirun."""

import os
import shutil

from bed.case import BUILD, main
from starting import StartTest, example

MPIRUN = os.environ.get("MPIRUN_UNDER_TEST") or shutil.which("mpirun.openmpi") or "mpirun"

# In place of ssh: the other host has a shell that reads its command from a named pipe.
REMOTE_SHELL = '#!/bin/sh\nshift\necho "$*" >"$(dirname "$0")/pipe"\n'


class Runtimes(StartTest):
    def mpirun(self, *words):
        """Two ranks on each of two hosts."""
        bed = self.network()
        agent, pipe = self.scratch / "agent", self.scratch / "pipe"
        agent.write_text(REMOTE_SHELL)
        agent.chmod(0o700)
        pipe.unlink(missing_ok=True)
        os.mkfifo(pipe)
        # Open MPI names its folders after process numbers, which repeat between the hosts.
        env = {"TMPDIR": "/dev/shm"}
        bed.launch(["sh", pipe], [1], env, torchrun=False)
        options = ["--allow-run-as-root", "--bind-to", "none", "--host", "host0:2,host1:2"]
        options += ["--mca", "plm_rsh_agent", agent, "--mca", "mpi_yield_when_idle", "1"]
        options += ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp"]
        return bed.launch([MPIRUN, *options, *words], [0], env, torchrun=False)

    def test_openmp(self):
        job = self.bed(1).launch([example("openmp")], env={"OMP_NUM_THREADS": "3"}, torchrun=False)
        self.assert_summed(3, job)

    def test_an_id_by_mpi_bcast(self):
        self.assert_summed(4, self.mpirun(example("mpi")))

    def test_a_broadcast_callback(self):
        self.assert_summed(4, self.mpirun(example("broadcast")))

    def test_mpirun_is_detected_without_mpi_before_it_and_beside_it(self):
        beside = BUILD / "tests/start/beside_mpi"
        for words in ([example("launcher")], [beside], [beside, "running"]):
            with self.subTest(words):
                self.assert_summed(4, self.mpirun(*words))


if __name__ == "__main__":
    main()
