"""plait doctor on one host: limits, settings, programs, lists of hosts, and the output."""

import os
import pty
import subprocess
import sys
import unittest

from clinic import BUILD, IS_SANITIZED, PLAIT, HostTest


class Output(HostTest):
    def test_a_healthy_host_has_no_finding_and_says_what_was_not_checked(self):
        self.assertEqual(self.alone()["findings"], [])
        self.assertEqual((self.report["format"], self.report["version"]), ("plait-doctor", 1))
        self.assertIn("Other hosts, and the paths to them", self.unchecked())
        lines = self.text().splitlines()
        self.assertEqual(lines[-1], "Healthy: no problem in a check of 1 host.")
        self.assertLessEqual(len(lines), 6)

    def test_the_worst_comes_first_with_its_evidence_and_fix(self):
        lines = self.text(status=2, PLAIT_TIMEOTU="1", PLAIT_ALGO="ring").splitlines()
        self.assertEqual(lines[0], "FAILURE: PLAIT_ALGO has a bad value")
        self.assertIn('"ring"; expected auto|one-shot|two-shot', lines[1])
        self.assertEqual(lines[2], "    Fix: Correct it, or unset PLAIT_ALGO")
        self.assertEqual(lines[4], "WARNING: PLAIT_TIMEOTU is not a setting")
        self.assertIn("The job will fail: 1 failure and 1 warning", lines[-1])

    def test_others_text_stays_text_and_secrets_stay_hidden(self):
        env = {"PLAIT_ALGO": "\x1b[2J\udcff", "PLAIT_SECRET": "sesame"}
        self.assertIn(r"\x1b[2J", self.text(status=2, **env))
        self.assertNotIn("sesame", self.text("--json", status=2, **env))

    def test_a_terminal_gets_a_progress_bar_that_is_cleared(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        env = self.usual | {"TERM": "xterm"}
        process = self.host.popen([PLAIT, "doctor"], stderr=theirs, stdout=theirs, env=env)
        self.assertEqual(process.wait(60), 0)
        os.close(theirs)
        self.assertRegex(os.read(ours, 4096).decode(), r"^\r\[ +\] Examining.*\r\x1b\[Khost0")

    def test_bad_command_lines_and_lost_reports_exit_with_2(self):
        self.assertIn("--timeout", self.text("--timeout", "soon", status=2))
        self.assertIn("give the program alone", self.text("python", "train.py", status=2))
        self.assertIn("cannot write to /no/page", self.text("--html", "/no/page", status=2))

    def test_it_needs_no_root(self):
        drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "--securebits=+noroot"]
        self.assertEqual(self.alone(before=drop)["findings"], [])


class Limits(HostTest):
    def test_a_small_dev_shm(self):
        self.host.sh("mount -o remount,size=64m /dev/shm")
        self.alone()
        self.assertIn("64 MiB of 64 MiB are free", self.expect_here(("dev-shm", "warning")))

    def test_few_descriptors(self):
        self.alone(before=["prlimit", "--nofile=200"])
        self.assertIn("ulimit -n is 200", self.expect_here(("descriptors", "warning")))
        self.alone("-np", "900", before=["prlimit", "--nofile=200"])
        self.assertEqual(self.report["findings"][0]["check"], "descriptors")
        self.assertEqual(self.report["status"], 2)

    def test_fewer_cpus_than_ranks(self):
        one = str(min(os.sched_getaffinity(0)))
        self.alone("-np", "2", before=["taskset", "-c", one])
        self.assertIn("2 ranks share 1 CPU, by their aff", self.expect_here(("cpus", "warning")))
        if len(os.sched_getaffinity(0)) > 1:
            self.plant("/sys/fs/cgroup", {"cpu.max": "100000 100000"})
            self.alone("-np", "2")
            self.assertIn("container's quota", self.expect_here(("cpus", "warning")))

    def test_a_name_on_loopback_is_only_a_note_on_one_host(self):
        self.host.sh("echo 127.0.1.1 host0 >/etc/hosts")
        self.assertEqual([found["check"] for found in self.alone()["findings"]], ["host-name"])
        self.assertIn("127.0.1.1", self.expect())


class Settings(HostTest):
    def test_misspelt_names(self):
        self.alone(NCCL_SOCKET_IFRAME="eth0", NCCL_DEBGU="INFO", NCCL_MIN_CTAS="4")
        told = self.expect_here(("misspelt", "warning"), ("misspelt", "warning"))
        self.assertIn("Rename it to NCCL_SOCKET_IFNAME", told)
        self.assertIn("Rename it to NCCL_DEBUG", told)

    def test_a_setting_and_its_alias(self):
        self.alone(PLAIT_SHM_DISABLE="on", NCCL_SHM_DISABLE="1")
        self.expect()
        self.alone(PLAIT_SOCKET_IFNAME="eth0", NCCL_SOCKET_IFNAME="ib0")
        self.assertIn('ignores "ib0"', self.expect_here(("conflict", "warning")))

    def test_a_filter_that_matches_nothing(self):
        self.alone(NCCL_SOCKET_IFNAME="eth9")
        self.assertIn("eth0 (10.100.0.1)", self.expect_here(("interface-filter", "warning")))

    def test_a_narrow_range_and_a_folder_that_cannot_be_made(self):
        self.alone(PLAIT_PORT_RANGE="40000", PLAIT_LOG_DIR="/dev/null/logs")
        self.expect_here(("port-range", "warning"), ("log-folder", "warning"))
        self.alone(PLAIT_LOG_DIR=str(self.scratch / "new/logs"))
        self.expect()
        self.assertFalse((self.scratch / "new").exists())

    def test_a_place_at_which_no_newcomer_could_join(self):
        for place, cause in (("nowhere", "file:PATH or host:port"), ("host0:4000", "PLAIT_SECRET")):
            self.alone(PLAIT_JOIN_AT=place)
            self.assertIn(cause, self.expect_here(("bad-setting", "failure")))
        self.alone(PLAIT_JOIN_AT=f"file:{self.scratch}/absent/join")
        self.assertIn("absent: No such file", self.expect_here(("bad-path", "warning")))
        for place in ("store", f"file:{self.scratch}/join"):
            self.alone(PLAIT_JOIN_AT=place)
            self.expect()
        self.alone(PLAIT_JOIN_AT="host0:4000", PLAIT_SECRET="a secret of the job's own")
        self.expect()

    def test_a_library_that_is_named_and_not_there(self):
        library = self.scratch / "libnccl.so.2"
        self.alone(PLAIT_NCCL_LIBRARY=str(library))
        self.assertIn("so.2: No such file", self.expect_here(("bad-path", "warning")))
        library.touch()
        self.alone(PLAIT_NCCL_LIBRARY=str(library))
        self.expect()

    def test_files_of_settings_as_people_save_them(self):
        file = self.scratch / ".nccl.conf"
        line = "NCCL_SOCKET_IFNAME=eth9"
        tidy = '  NCCL_SOCKET_IFNAME = "eth9" # ours'
        for text in (f"{line}\n", f"\ufeff{line}\r\n", tidy, f"NCCL_HOSTID=a\r{line}\r"):
            file.write_bytes(text.encode())
            self.alone()
            self.assertIn('"eth9"', self.expect_here(("interface-filter", "warning")))
        file.write_bytes(line.encode("utf-16"))
        self.alone()
        self.assertIn("line 1 of", self.expect_here(("settings-file", "warning")))

    def test_a_variable_that_has_swallowed_the_rest_of_its_script(self):
        self.alone(NCCL_HOSTID="a\rNCCL_MAX_CTAS=4")
        self.assertIn("carriage return", self.expect_here(("settings-file", "warning")))

    def test_half_a_launchers_variables(self):
        self.alone(RANK="1")
        self.assertIn("RANK is set but WORLD_SIZE is not", self.expect(("meeting", "failure")))


class Programs(HostTest):
    def compile(self, name, source, *flags):
        path = self.scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        words = ["cc", "-x", "c", "-", "-x", "none", "-o", path, "-Wl,--no-as-needed", *flags]
        subprocess.run(words, input=source, text=True, check=True)
        return path

    def library(self, name, source="", *flags):
        soname = f"-Wl,-soname,{os.path.basename(name)}"
        return self.compile(name, source, "-shared", "-fPIC", soname, *flags)

    def nvidias(self):
        return self.library("wheel/libnccl.so.2", 'const char *mark = "NCCL INFO";')

    def test_which_copy_loads_and_whether_plait_replaces_it(self):
        nccl = self.nvidias()
        source = f'#include <stdio.h>\nint main(void) {{ fopen("{self.scratch}/ran", "w"); }}'
        program = self.compile("train", source, nccl, "-Wl,-rpath,$ORIGIN/wheel")
        self.assertIn(f"loads NVIDIA's NCCL, {nccl}; under plait exec", self.text(program))
        self.assertFalse((self.scratch / "ran").exists())
        if not IS_SANITIZED:
            found = self.alone(program, before=[PLAIT, "exec", "--"])["hosts"][0]["program"]
            self.assertEqual(found["nccl"], "plait")
            self.assertEqual(found["nccl_file"], str(BUILD / "lib/plait/libnccl.so.2"))

    def test_a_copy_that_cannot_be_found(self):
        self.alone(self.library("libmodel.so", "", self.library("away/libnccl.so.77")))
        self.expect_here(("missing-nccl", "warning"))

    def test_a_pythons_pytorch_is_not_imported(self):
        torch = "site/torch/lib/libtorch_cuda.so"
        self.library(torch, 'const char *mark = "NCCL INFO";')
        (self.scratch / "site/torch/__init__.py").write_text("raise SystemExit(1)")
        site = str(self.scratch / "site")
        self.alone(sys.executable, PYTHONPATH=site)
        self.assertIn(f"{torch} has NCCL linked", self.expect_here(("static-nccl", "warning")))
        self.library(torch, "", self.nvidias(), "-Wl,-rpath,$ORIGIN/../../../wheel")
        found = self.alone(sys.executable, PYTHONPATH=site)["hosts"][0]["program"]
        self.assertEqual(found["nccl"], "nvidia")

    def test_what_is_no_such_program(self):
        self.assertIn("true links to no NCCL", self.text("true"))
        self.alone(__file__)
        self.assertIn(f"Which NCCL {__file__} loads", self.unchecked())
        self.alone("no-such-program")
        self.expect_here(("program", "failure"))


class HostLists(HostTest):
    def read(self, content):
        (self.scratch / "hosts").write_bytes(content)
        return self.start(
            "--json",
            "--timeout=0",
            "--hosts",
            self.scratch / "hosts",
            env={0: {"WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "1"}},
        )

    def test_all_forms_name_the_same_missing_hosts(self):
        for text in (
            "host0\ngpu01\ngpu02\n",
            "\ufeffhost0\r\ngpu01\r\ngpu02",
            "host0\rgpu01\rgpu02\r",
            "  \"HOST0.example.org\" ,\t'gpu01';gpu02\u00a0\n\n",
            "# ours\nhost0 slots=8 max_slots=8\ngpu01:8\nme@gpu02 # new\n",
            "host0\ngpu01:slots=8\ngpu02:8:binding=rr\n",
            "10.100.0.1,gpu[01-02]",
            "host0 gpu[01, 02] gpu01",
        ):
            output = self.finish(self.read(text.encode()), status=2)[0].output
            self.assertIn('"leave_out":["gpu01","gpu02"]', "".join(output.split()), text)

    def test_bad_lists_name_the_cause(self):
        for content, cause in (
            ("host0\n".encode("utf-16"), "as UTF-16 does"),
            (b"# nothing\n", "names no host"),
            (b"a\r\ngpu[4-1]", 'line 2 of .*"gpu\\[4-1\\]" has a bad range'),
            (b"gpu[1-2", "has a bad range"),
            (b"gpu[1-999999]", "more than 1024 hosts"),
            (b"host0 8", "for a count, write"),
            ("\u201chost0\u201d".encode(), "is not the name of a host"),
        ):
            self.assertRegex(self.finish(self.read(content), status=2)[0].errors, cause)


if __name__ == "__main__":
    unittest.main()
