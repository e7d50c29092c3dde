"""plait run, and the words that come before any command."""

import os
import signal
import sys
import unittest

from command import PLAIT, CommandTest, is_running

CPUS = sorted(os.sched_getaffinity(0))
PRINT_CPUS = 'echo "$RANK" $(grep Cpus_allowed_list /proc/self/status | cut -f 2)'


class Dispatch(CommandTest):
    def test_version(self):
        self.assertRegex(self.plait("--version")[0], r"^plait \d+\.\d+\.\d+\n$")

    def test_each_command_has_help(self):
        listing = self.plait("--help")[0]
        for name in ("run", "bench", "env"):
            self.assertIn(f"  {name} ", listing)
            self.assertIn(f"Usage: plait {name}", self.plait(f"{name} --help")[0])
            self.assertIn(f"Usage: plait {name}", self.plait(f"help {name}")[0])

    def test_unknown_or_missing_command(self):
        self.assert_refused("", {"rnu": 'no command "rnu"', "": "Usage:"})


class Starting(CommandTest):
    def test_ranks_get_the_variables_of_torchrun(self):
        script = "echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $MASTER_ADDR"
        lines = self.plait("run -n 3 -- sh -c", script)[0].splitlines()
        self.assertEqual(sorted(lines), [f"{rank} {rank} 3 3 127.0.0.1" for rank in range(3)])

    def test_a_job_has_one_id_of_its_own(self):
        script = "echo $TORCHELASTIC_RUN_ID:$MASTER_PORT"
        first, second = (set(self.plait("run -np 2 sh -c", script)[0].split()) for _ in range(2))
        self.assertEqual((len(first), len(second), len(first | second)), (1, 1, 2))

    def test_the_users_thread_count_stands(self):
        script = "echo $OMP_NUM_THREADS"
        self.assertEqual(self.plait("run -n 2 sh -c", script)[0], "1\n1\n")
        given = {"OMP_NUM_THREADS": "7"}
        self.assertEqual(self.plait("run -n 2 sh -c", script, env=given)[0], "7\n7\n")

    def test_arguments_arrive_as_typed(self):
        words = ["-n", "a b", "$HOME", "*", ""]
        output = self.plait("run -n 1 printf [%s]", *words)[0]
        self.assertEqual(output, "[-n][a b][$HOME][*][]")

    def test_only_rank_0_reads_the_input(self):
        job = self.start(PLAIT, "run", "-n", "2", "sh", "-c", 'echo "$RANK:$(cat)"')
        self.assertEqual(sorted(self.finish(job, typed="hello")[0].split()), ["0:hello", "1:"])

    def test_a_command_that_cannot_start_is_reported_once(self):
        (self.scratch / "data").touch()
        for command, status in (("./absent", 127), ("./data", 126)):
            errors = self.plait("run -n 3", command, status=status)[1]
            self.assertEqual(errors.count(f'cannot run "{command}"'), 1)

    def test_bad_flags(self):
        cases = {
            "true": "give the number of ranks",
            "-n 2": "give a command",
            "-n 0 true": '-n is "0"',
            "-n 2x true": '-n is "2x"',
            "-n": "-n needs a value",
            "-n 2 --bind socket true": "none, core, numa, auto",
            "-n 2 --grace soon true": '--grace is "soon"',
            "-n 2 --fast true": "no flag --fast",
            "-n 2 --gra 1s true": "no flag --gra",
            "-n 2 --gra=1s true": "no flag --gra",
        }
        self.assert_refused("run", cases)


@unittest.skipIf(len(CPUS) < 2, "needs two CPUs")
class Binding(CommandTest):
    """On two of this machine's CPUs, in a layout that hwloc is told."""

    def cpus_of_ranks(self, flags, layout, allowed=CPUS[:2]):
        env = {
            "HWLOC_SYNTHETIC": f"{layout}(indexes={CPUS[0]},{CPUS[1]})",
            "HWLOC_THISSYSTEM": "1",
        }
        launcher = ["taskset", "-c", ",".join(map(str, allowed)), PLAIT, "run", *flags.split()]
        output = self.finish(self.start(*launcher, "sh", "-c", PRINT_CPUS, env=env))[0]
        lists = [line.split()[1] for line in sorted(output.splitlines())]
        return [CPUS.index(int(cpus)) if cpus.isdecimal() else "both" for cpus in lists]

    def test_cores_are_dealt_in_turn(self):
        self.assertEqual(self.cpus_of_ranks("-n 3 --bind core", "core:2 pu:1"), [0, 1, 0])

    def test_a_core_comes_with_all_its_threads(self):
        self.assertEqual(self.cpus_of_ranks("-n 1 --bind core", "core:1 pu:2"), ["both"])

    def test_neighbours_share_a_numa_node(self):
        self.assertEqual(self.cpus_of_ranks("-n 4 --bind numa", "node:2 core:1 pu:1"), [0, 0, 1, 1])

    def test_auto_binds_only_if_each_rank_gets_a_core(self):
        self.assertEqual(self.cpus_of_ranks("-n 2 --bind auto", "core:2 pu:1"), [0, 1])
        self.assertEqual(self.cpus_of_ranks("-n 3 --bind auto", "core:2 pu:1"), ["both"] * 3)

    def test_nothing_is_bound_by_default(self):
        self.assertEqual(self.cpus_of_ranks("-n 2", "core:2 pu:1"), ["both"] * 2)

    def test_ranks_stay_on_the_cpus_that_the_launcher_was_given(self):
        for kind in ("core", "numa"):
            found = self.cpus_of_ranks(f"-n 2 --bind {kind}", "node:2 core:1 pu:1", CPUS[1:2])
            self.assertEqual(found, [1, 1])


class Ending(CommandTest):
    def start_ranks(self, script, flags=""):
        """Each of the two ranks prints a pid once it is ready."""
        job = self.start(PLAIT, "run", "-n", "2", *flags.split(), "sh", "-c", script)
        return job, [int(job.stdout.readline()) for _ in range(2)]

    def test_the_first_failure_is_named_and_gives_the_status(self):
        script = '[ "$RANK" = 1 ] && exit 7; exec sleep 300'
        errors = self.plait("run -n 3 --grace 50ms sh -c", script, status=7)[1]
        self.assertRegex(errors, r"rank 1 \(pid \d+\) failed first: exit status 7")
        self.assertIn("ending ranks 0,2", errors)

    def test_a_rank_that_is_killed(self):
        job, pids = self.start_ranks("echo $$; exec sleep 300", "--grace 50ms")
        os.kill(pids[0], signal.SIGKILL)
        errors = self.finish(job, 128 + signal.SIGKILL)[1]
        self.assertIn(f"(pid {pids[0]}) failed first: killed by signal 9", errors)

    def test_ranks_that_ignore_the_request_are_killed(self):
        job, pids = self.start_ranks("trap '' TERM; echo $$; exec sleep 300", "--grace 50ms")
        job.terminate()
        self.assertIn("killing ranks 0-1", self.finish(job, 128 + signal.SIGKILL)[1])
        self.assertFalse(any(map(is_running, pids)))

    def test_signals_reach_the_ranks(self):
        program = (
            "import os, signal\n"
            "awaited = {signal.SIGUSR1, signal.SIGTERM}\n"
            "signal.pthread_sigmask(signal.SIG_BLOCK, awaited)\n"
            "os.write(1, b'0\\n')\n"
            "for _ in awaited: os.write(1, b'%d\\n' % signal.sigwait(awaited))\n"
        )
        job = self.start(PLAIT, "run", "-n", "2", "--grace", "1m", sys.executable, "-c", program)
        for number in (0, signal.SIGUSR1, signal.SIGTERM):
            job.send_signal(number)
            self.assertEqual([int(job.stdout.readline()) for _ in range(2)], [number] * 2)
        self.assertEqual(self.finish(job), ("", ""))

    def test_what_ranks_leave_running_is_ended(self):
        job, pids = self.start_ranks("setsid sleep 300 & echo $!")
        self.finish(job)
        self.assertFalse(any(map(is_running, pids)))

    def test_nothing_outlives_a_killed_launcher(self):
        job, pids = self.start_ranks("sleep 300 & echo $!; wait")
        job.kill()
        self.assert_ends(pids)


class Nodes(CommandTest):
    SCRIPT = "echo $RANK $LOCAL_RANK $WORLD_SIZE $GROUP_RANK $MASTER_ADDR $MASTER_PORT"

    def test_a_node_gets_its_share_of_the_ranks(self):
        line = "run -n 2 --nodes 3 --node-rank 2 --master [::1]:7 sh -c"
        lines = self.plait(line, self.SCRIPT)[0].splitlines()
        self.assertEqual(sorted(lines), ["4 0 6 2 ::1 7", "5 1 6 2 ::1 7"])

    def test_slurm_says_the_rest(self):
        slurm = {"SLURM_NODEID": "1", "SLURM_STEP_NODELIST": "gpu[07-08]"}
        output = self.plait("run -n 1 --nodes 2 sh -c", self.SCRIPT, env=slurm)[0]
        self.assertEqual(output, "1 0 2 1 gpu07 29500\n")

    def test_only_a_step_that_has_all_the_nodes_names_the_run(self):
        step = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "1"}
        for slurm, name in (
            ({"SLURM_STEP_NUM_NODES": "2"}, "7.1.0"),
            ({"SLURM_STEP_NUM_NODES": "2", "SLURM_RESTART_COUNT": "3"}, "7.1.3"),
            ({"SLURM_STEP_NUM_NODES": "1"}, "none"),
        ):
            line = "run -n 1 --nodes 2 --node-rank 0 --master a sh -c"
            output = self.plait(line, "echo $TORCHELASTIC_RUN_ID", env=step | slurm)[0]
            self.assertEqual(output, f"{name}\n")

    def test_flags_that_do_not_go_together(self):
        self.assert_refused(
            "run -n 1",
            {
                "--nodes 2 --master a true": "--node-rank",
                "--nodes 2 --node-rank 0 true": "--master",
                "--nodes 2 --node-rank 2 --master a true": "must be below --nodes",
                "--master fd00::1 true": "in brackets",
                "--master [::1 true": "in brackets",
                "--master a:0 true": "the port of --master",
                "--nodes 2 --respawn true": "needs PLAIT_JOIN_AT",
                "--respawn=often true": "--respawn",
                "--join true": "needs PLAIT_JOIN_AT",
                "--join --nodes 2 true": "does not go with",
            },
        )
        errors = self.plait("run -n 1 --join true", status=2, env={"PLAIT_JOIN_AT": " \r"})[1]
        self.assertIn("needs PLAIT_JOIN_AT", errors)


class Respawning(CommandTest):
    def test_a_rank_is_replaced_as_often_as_allowed_while_the_others_live(self):
        script = """if [ $RANK = 0 ]; then until [ -e 1 ]; do sleep 0.05; done; sleep 0.3; exit; fi
            echo $TORCHELASTIC_RESTART_COUNT ${PLAIT_NEWCOMER:-0}
            touch $TORCHELASTIC_RESTART_COUNT; exit 7"""
        output, errors = self.plait("run -n 2 --grace 0 --respawn=1 sh -c", script)
        self.assertEqual(output, "0 0\n1 1\n")
        self.assertEqual((errors.count("exit status 7"), errors.count("replacing it")), (2, 1))

    def test_ranks_that_all_fail_are_not_replaced(self):
        output = self.plait("run -n 3 --respawn sh -c", "echo started; exit 7", status=7)[0]
        self.assertEqual(output, "started\n" * 3)

    def test_a_stopped_rank_is_woken_at_the_end_and_may_have_been_left_out(self):
        script = "[ $RANK = 0 ] || { kill -STOP $$; echo awake; exit 7; }"
        output, errors = self.plait("run -n 2 --respawn sh -c", script)
        self.assertEqual(output, "awake\n")
        self.assertIn("waking rank 1", errors)

    def test_a_failure_after_a_success_counts(self):
        script = "[ $RANK = 0 ] || { sleep 0.3; exit 7; }"
        errors = self.plait("run -n 2 --respawn sh -c", script, status=7)[1]
        self.assertNotIn("replacing", errors)


if __name__ == "__main__":
    unittest.main()
