"""Which engine, library and network a job on the drop-in gets, and what it is told."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD_UNDER_TEST"])
DROP_IN = BUILD / "lib/plait/libnccl.so.2"
PLUGIN = BUILD / "lib/libnccl-net-plait.so"
CLIENT = BUILD / "tests/nvidia/nvidia_client"
SIMULATOR = BUILD / "tests/cuda/sim"
STAND_IN = BUILD / "tests/nvidia/stand-in/libnccl.so.2"
REAL = Path(os.environ["LIBRARY_OF_NCCL"])

ON_NVIDIA = "device API 1, team of 2, window 1"
ON_PLAIT = "device API 0, team of 1, window 0"

needs_real = unittest.skipUnless(REAL.exists(), "it needs NVIDIA's library; see NCCL_HEADERS")
needs_stand_in = unittest.skipUnless(STAND_IN.exists(), "it needs a build with CUDA")


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        foreign = ("PLAIT_", "NCCL_", "ACCL_", "LD_")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        self.env |= {"HOME": folder.name, "PLAIT_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}


@needs_stand_in
class Job(Case):
    def run_job(self, status=0, rank_1=None, **settings):
        """Returns all that two ranks print. `rank_1` has settings for that rank alone."""
        env = self.env | {
            "SIMULATED_GPU": "peers",
            "WORLD_SIZE": "2",
            "LD_LIBRARY_PATH": f"{DROP_IN.parent}:{SIMULATOR}:{STAND_IN.parent}",
        }
        (self.folder / "id").unlink(missing_ok=True)
        ranks = [
            subprocess.Popen(
                [CLIENT, self.folder / "id"],
                env=env | settings | own,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            for own in ({"RANK": "0"}, {"RANK": "1"} | (rank_1 or {}))
        ]
        printed = "".join(rank.communicate()[0] for rank in ranks)
        self.assertEqual([rank.returncode for rank in ranks], [status] * 2, printed)
        self.assertEqual(printed.count("sum 3\n"), 0 if status else 2, printed)
        return printed

    def test_ranks_with_their_own_gpus_get_nvidias_library_and_all_that_it_has(self):
        printed = self.run_job()
        self.assertNotIn("plait:", printed)
        self.assertEqual(printed.count(f"{ON_NVIDIA}, suspend 5"), 2)
        self.assertIn("signal alone 5: ncclSignal, in NVIDIA's NCCL: its last warning", printed)
        self.assertIn("signal in a group 0", printed)

    def test_the_log_says_which_engine_and_why(self):
        for settings, words in (
            ({}, f"NVIDIA's NCCL 2.28.9 ({STAND_IN}), since each rank has a GPU of its own"),
            ({"SIMULATED_GPU": "mps"}, "Plait's kernels, since some ranks share a GPU"),
            ({"PLAIT_EXACT": "1"}, "Plait's kernels, since PLAIT_EXACT"),
            ({"PLAIT_GPU_ENGINE": "plait"}, "Plait's kernels, since PLAIT_GPU_ENGINE says so"),
            (
                {"SIMULATED_GPU": "mps", "PLAIT_GPU_ENGINE": "nvidia"},
                f"NVIDIA's NCCL 2.28.9 ({STAND_IN}), since PLAIT_GPU_ENGINE says so",
            ),
        ):
            with self.subTest(settings):
                printed = self.run_job(PLAIT_DEBUG="info", **settings)
                self.assertEqual(printed.count(f"runs GPU calls on {words}"), 2, printed)
                self.assertIn(ON_NVIDIA if words.startswith("NVIDIA") else ON_PLAIT, printed)

    def test_one_rank_without_the_library_takes_all_off_it_with_one_line(self):
        for lack, words in (
            ({"PLAIT_NCCL_LIBRARY": "/no/such/file"}, "on rank 1, PLAIT_NCCL_LIBRARY cannot be"),
            ({"PLAIT_NCCL_LIBRARY": str(DROP_IN)}, "is Plait's own drop-in"),
            ({"PLAIT_NCCL_LIBRARY": str(PLUGIN)}, "is not NCCL"),
            ({"STAND_IN_VERSION": "22005"}, "is NCCL 2.20.5, and Plait needs 2.21.0"),
            ({"STAND_IN_VERSION": "23203"}, "rank 1 has NCCL 2.32.3 and rank 0 has 2.28.9"),
        ):
            with self.subTest(lack):
                printed = self.run_job(rank_1=lack)
                self.assertEqual((printed.count("plait:"), printed.count(words)), (1, 1), printed)
                self.assertEqual(printed.count(ON_PLAIT), 2)
                forced = self.run_job(1, rank_1=lack, PLAIT_GPU_ENGINE="nvidia")
                self.assertEqual(forced.count("PLAIT_GPU_ENGINE is nvidia, but"), 2, forced)
                self.assertIn(words, forced)

    def test_exact_bits_and_a_forced_engine_are_refused_together(self):
        printed = self.run_job(1, PLAIT_GPU_ENGINE="nvidia", PLAIT_EXACT="1")
        self.assertIn("PLAIT_GPU_ENGINE is nvidia, but PLAIT_EXACT", printed)

    def test_a_set_up_that_fails_or_hangs_in_nccl_ends_on_all_ranks(self):
        failed = self.run_job(1, rank_1={"STAND_IN_INIT": "fails"})
        self.assertEqual(failed.count("rank 1: NVIDIA's ncclCommInitRankConfig: an error"), 2)
        hung = self.run_job(1, STAND_IN_INIT="hangs", PLAIT_TIMEOUT="1s")
        self.assertEqual(hung.count("NVIDIA's NCCL has not made its communicator in 1 s"), 2)

    def networks(self, **options):
        """The plugin and the network that NCCL is given on each rank."""
        lines = self.run_job(NCCL_DEBUG="INFO", **options).splitlines()
        rows = [line.replace(",", "").split() for line in lines if line.startswith("stand-in:")]
        return [(row[6], row[9]) for row in rows]

    def test_the_plugin_takes_the_place_of_the_sockets_alone_unless_asked(self):
        ours, asked = [(str(PLUGIN), "unset")] * 2, {"ACCL_IB_QPS_LOAD_BALANCE": "1"}
        self.assertEqual(self.networks(), ours)
        self.assertEqual(self.networks(NCCL_NET_PLUGIN="none"), [("none", "unset")] * 2)
        self.assertEqual(self.networks(rank_1={"NCCL_NET_PLUGIN": str(PLUGIN)}), ours)
        self.assertEqual(self.networks(NCCL_NET="IB"), [("unset", "IB")] * 2)
        self.assertEqual(self.networks(NCCL_NET="IB", **asked), [(str(PLUGIN), "plait")] * 2)
        self.assertEqual(self.networks(NCCL_NET_PLUGIN="none", **asked), ours)

        shutil.copy(PLUGIN, self.folder / "libnccl-net.so")
        path = f"{DROP_IN.parent}:{SIMULATOR}:{STAND_IN.parent}:{self.folder}"
        self.assertEqual(self.networks(LD_LIBRARY_PATH=path), [("unset", "unset")] * 2)
        self.assertEqual(self.networks(LD_LIBRARY_PATH=path, **asked), ours)

    def test_ranks_that_differ_in_the_plugin_meet_on_the_sockets_or_are_told(self):
        without = {"NCCL_NET_PLUGIN": "none"}
        self.assertEqual(
            self.networks(rank_1=without), [(str(PLUGIN), "Socket"), ("none", "unset")]
        )
        without["ACCL_IB_QPS_LOAD_BALANCE"] = "0"
        printed = self.run_job(1, rank_1=without, ACCL_IB_QPS_LOAD_BALANCE="1")
        self.assertIn("asks for Plait's plugin, but on rank 1", printed)

    def test_the_limit_on_blocks_reaches_nccl(self):
        self.assertIn("and 12 blocks", self.run_job(NCCL_DEBUG="INFO", PLAIT_CUDA_MAX_BLOCKS="12"))


ASK = """
import ctypes, sys
nccl = ctypes.CDLL(sys.argv[1])
nccl.ncclGetErrorString.restype = nccl.pncclGetErrorString.restype = ctypes.c_char_p
nccl.ncclGetLastError.restype = ctypes.c_char_p
print(eval(sys.argv[2]))
"""


class Disabled(Case):
    def ask(self, expression, library=DROP_IN, through=(), **settings):
        words = [*through, sys.executable, "-c", ASK, library, expression]
        env = self.env | {"PLAIT_DISABLE": "1"} | settings
        done = subprocess.run(words, env=env, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.strip()

    def copy_of_drop_in(self):
        """In the place of NVIDIA's file, as in a container image."""
        return shutil.copy(DROP_IN, self.folder)

    @needs_stand_in
    def test_calls_go_to_the_file_that_was_set_aside(self):
        (self.folder / "nvidia-libnccl.so.2").symlink_to(STAND_IN)
        both = "nccl.ncclGetErrorString(1), nccl.pncclGetErrorString(1)"
        self.assertEqual(self.ask(both, self.copy_of_drop_in()).count("the stand-in's"), 2)
        self.assertNotIn("stand-in", self.ask(both, self.copy_of_drop_in(), PLAIT_DISABLE="0"))

    @needs_stand_in
    def test_another_copy_of_the_drop_in_is_passed_over(self):
        self.copy_of_drop_in()
        path = f"{self.folder}:{STAND_IN.parent}"
        self.assertIn("stand-in", self.ask("nccl.ncclGetErrorString(1)", LD_LIBRARY_PATH=path))

    @needs_stand_in
    def test_a_library_gets_the_nccl_of_its_own_search_path(self):
        """As PyTorch's gets the wheel's, though the drop-in has taken the name."""
        user = self.folder / "libuser.so"
        flags = ["-shared", "-xc", "/dev/null", "-xnone", "-Wl,--no-as-needed", STAND_IN]
        subprocess.run(
            [os.environ["CC"], *flags, f"-Wl,-rpath,{STAND_IN.parent}", "-o", user], check=True
        )
        script = (
            "nccl.plait_nvidia_function(b'ncclGetLastError', ctypes.byref(f := ctypes.c_void_p())),"
            "ctypes.CFUNCTYPE(ctypes.c_char_p)(f.value)()"
        )
        through = [BUILD / "bin/plait", "exec", "--"]
        self.assertIn("its last warning", self.ask(script, user, through, PLAIT_DISABLE="0"))

    @needs_real
    def test_nvidias_library_calls_its_own_functions(self):
        """Its ncclBcast calls ncclBroadcast, which the loader finds first in the drop-in."""
        script = (
            "nccl.plait_nvidia_function(b'ncclBcast', ctypes.byref(f := ctypes.c_void_p())),"
            "ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_long] * 6)(f.value)(0, 1, 0, 0, 0, 0),"
            "nccl.ncclGetLastError(None)"
        )
        settings = {"LD_PRELOAD": str(DROP_IN), "PLAIT_NCCL_LIBRARY": str(REAL)}
        self.assertEqual(self.ask(script, PLAIT_DISABLE="0", **settings), "(0, 4, b'')")
        script = "nccl.ncclBcast(0, 1, 0, 0, None, None), nccl.ncclGetLastError(None)"
        self.assertRegex(self.ask(script, **settings), "4, b'Broadcast : comm argument is NULL")

    def test_nvidias_library_is_not_taken_for_a_static_copy(self):
        """Like NVIDIA's, this one has NCCL's texts and opens NVML."""
        source = """void *dlopen(const char *, int);
                    const char *text = "NCCL INFO";
                    int start(void) { return !dlopen("libnvidia-ml.so.1", 1); }"""
        for soname, warns in (("libnccl.so.2", False), ("libother.so", True)):
            library = self.folder / "library"
            flags = ["-shared", "-fPIC", "-xc", "-", f"-Wl,-soname,{soname}", "-o", library]
            subprocess.run([os.environ["CC"], *flags], input=source, text=True, check=True)
            script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).start()"
            words = [BUILD / "bin/plait", "exec", "--", sys.executable, "-c", script, library]
            printed = subprocess.check_output(words, env=self.env, stderr=subprocess.STDOUT)
            self.assertEqual(b"linked in statically" in printed, warns)

    def test_without_nvidias_library_nothing_starts(self):
        script = "nccl.ncclCommInitAll(None, 1, None), nccl.ncclGetLastError(None)"
        answer = self.ask(script, PLAIT_NCCL_LIBRARY="/no/such/file")
        self.assertRegex(answer, "5, b.PLAIT_DISABLE is set, but PLAIT_NCCL_LIBRARY cannot be")

    def test_plait_exec_preloads_nothing(self):
        words = [BUILD / "bin/plait", "exec", "--", "sh", "-c", "echo ${LD_PRELOAD-unset}"]
        env = self.env | {"PLAIT_DISABLE": "1"}
        self.assertEqual(subprocess.check_output(words, env=env, text=True), "unset\n")


if __name__ == "__main__":
    unittest.main()
