"""libnccl.so.2 as a file: its interface beside NVIDIA's, its variables and its log."""

import json
import os
import re
import shutil
import socket
import sys
import unittest
from pathlib import Path

from command import PLAIT, ROOT
from dropin import CLIENT, DROP_IN, HERE, DropInTest

HEADERS = Path(os.environ.get("HEADERS_OF_NCCL") or "/nonexistent")
NVIDIAS = ("-I", HERE / "cuda", "-isystem", HEADERS, "-include", "nccl_device/host.h")
OURS = ROOT / "nccl/abi.h"
VERSION = r"NCCL version 2\.32\.\d+-plait\+(cuda\d+\.\d+|nocuda) \(Plait [\d.]+, commit \w+\)"
TIME = r"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6}\] "


def needs(name):
    return unittest.skipUnless((HEADERS / name).exists(), f"needs {name} of NVIDIA's NCCL 2.32")


class Interface(DropInTest):
    def exported(self):
        listing = ("nm", "--dynamic", "--defined-only", "--format=just-symbols", DROP_IN)
        return set(self.output_of(*listing).split())

    @needs("symbols.txt")
    def test_the_symbols_are_nvidias(self):
        self.assertEqual(self.exported(), set((HEADERS / "symbols.txt").read_text().split()))

    def test_the_manual_has_every_symbol(self):
        named = set(re.findall(r"`(nccl\w+)`", (ROOT / "docs/nccl.md").read_text()))
        self.assertEqual({name for name in self.exported() if name[0] == "n"} - named, set())

    def test_it_needs_only_plait_and_libc(self):
        dynamic = self.output_of("objdump", "-p", DROP_IN)
        self.assertRegex(dynamic, r"SONAME +libnccl\.so\.2\n")
        needed = set(re.findall(r"NEEDED +(lib[^.]+)", dynamic)) - {"libdl", "libpthread"}
        self.assertEqual(needed, {"libplait", "libc"})

    @needs("nccl_device/host.h")
    def test_the_definitions_agree_with_nvidias_declarations(self):
        defines = ("_GNU_SOURCE", "PLAIT_NCCL_ABI_H", "DROPIN_HAS_CUDA=0", "NCCL_OS_LINUX")
        texts = ('DROPIN_COMMIT=""', 'DROPIN_CUDA_NAME=""')
        flags = [f"-D{define}" for define in defines + texts]
        flags += [
            "-Wno-deprecated-declarations",
            "-fsyntax-only",
            "-Werror",
            "-fgnu89-inline",
            "-I",
            ROOT / "include",
            *NVIDIAS,
        ]
        self.compile("nothing", "", *flags, *ROOT.glob("nccl/*.c"))

    @needs("nccl_device/host.h")
    def test_the_constants_and_layouts_are_nvidias(self):
        text = re.sub(r"/\*.*?\*/", "", OURS.read_text(), flags=re.DOTALL)
        facts = re.findall(r"#define (NCCL_\w+) ", text)
        for kind, body, name in re.findall(r"typedef (enum|struct) \{(.*?)\} (\w+);", text, re.S):
            if kind == "enum":
                facts += [f"sizeof({name})", *re.findall(r"^ +(\w+)", body, re.MULTILINE)]
            for field in re.findall(r"(\w+)(?:\[\d+\])?;", body):
                facts += [f"offsetof({name}, {field})", f"sizeof((({name} *)0)->{field})"]
        self.assertGreater(len(facts), 100)
        lines = "".join(f'printf("{fact} %ld\\n", (long)({fact}));\n' for fact in facts)
        source = f"#include <stdio.h>\nint main(void) {{ {lines} }}"
        self.assertEqual(
            self.output_of(self.compile("ours", source, "-include", OURS)),
            self.output_of(self.compile("theirs", source, *NVIDIAS)),
        )

    def test_a_copy_and_a_link_elsewhere_find_plait(self):
        for name, place in (("copy", shutil.copy), ("link", os.symlink)):
            place(DROP_IN, self.scratch / name)
            self.assertEqual(self.output_of(*CLIENT, self.scratch / name), "sum 1\n")


class Variables(DropInTest):
    def log(self, **env):
        *lines, result = self.output_of(*CLIENT, DROP_IN, env=env).splitlines()
        self.assertEqual(result, "sum 1")
        return "\n".join(lines)

    def test_nothing_is_logged_unasked(self):
        self.assertEqual(self.log(), "")
        self.assertEqual(self.log(NCCL_DEBUG="LOUD"), "")

    def test_each_level_adds_to_the_one_below(self):
        self.assertRegex(self.log(NCCL_DEBUG="version"), f"^{VERSION}$")
        warning = rf"{TIME}\S+:\d+:\d+ NCCL WARN ncclCommCount: comm is null"
        self.assertRegex(self.log(NCCL_DEBUG="WARN"), f"^{VERSION}\n{warning}$")
        info = self.log(NCCL_DEBUG="INFO")
        self.assertRegex(info, rf"^\S+ NCCL INFO {VERSION}\n")
        self.assertIn("rank 0 nranks 1 cudaDev -1 - Init COMPLETE", info)
        self.assertNotIn("AllReduce", info)
        self.assertIn("NCCL INFO AllReduce: sendbuff", self.log(NCCL_DEBUG="TRACE"))

    def test_subsystems_are_chosen_or_excluded(self):
        for chosen in ("net,coll", "^INIT,ENV"):
            printed = self.log(NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS=chosen)
            self.assertRegex(printed, "AllReduce: .* count 1 datatype 2 op 0")
            self.assertNotIn("Init COMPLETE", printed)

    def test_spaces_around_a_value_are_ignored(self):
        env = {"NCCL_DEBUG_SUBSYS": "COLL\r", "ACCL_LOG_TIME": "1\r", "NCCL_COMM_BLOCKING": "0 "}
        printed = self.log(NCCL_DEBUG=" INFO\r", **env)
        self.assertRegex(printed, f"{TIME}.* AllReduce: ")
        self.assertIn("in progress", printed)

    def test_every_line_has_the_time_if_asked(self):
        for line in self.log(NCCL_DEBUG="INFO", ACCL_LOG_TIME="1").splitlines():
            self.assertRegex(line, f"^{TIME}")

    def test_the_log_goes_to_a_file_above_version(self):
        self.assertRegex(self.log(NCCL_DEBUG="VERSION", NCCL_DEBUG_FILE="log"), VERSION)
        self.assertEqual(self.log(NCCL_DEBUG="WARN", NCCL_DEBUG_FILE="log.%h.%p.%%.%s"), "")
        (file,) = self.scratch.iterdir()
        host = re.escape(socket.gethostname().split(".")[0])
        self.assertRegex(file.name, rf"^log\.{host}\.\d+\.%\.%s$")
        self.assertRegex(file.read_text(), f"^{VERSION}\n.*NCCL WARN")

    def test_a_file_that_cannot_be_opened_is_named_on_one_line(self):
        printed = self.log(NCCL_DEBUG="WARN", NCCL_DEBUG_FILE="no\nsuch/log")
        self.assertIn('cannot open NCCL_DEBUG_FILE "no?such/log": No such file', printed)
        self.assertIn("too long", self.log(NCCL_DEBUG="WARN", NCCL_DEBUG_FILE="%p" * 5000))

    def test_a_secret_is_not_logged(self):
        printed = self.log(NCCL_DEBUG="TRACE", NCCL_ENCRYPTION_PSK="c0ffee")
        self.assertIn("NCCL_ENCRYPTION_PSK is set", printed)
        self.assertNotIn("c0ffee", printed)

    def test_the_conf_file_yields_to_the_environment(self):
        (self.scratch / ".nccl.conf").write_text("#NCCL_DEBUG=INFO\n\nNCCL_DEBUG=VERSION\r\n")
        (self.scratch / "other").write_text("NCCL_P2P_DISABLE=perhaps")
        self.assertRegex(self.log(), f"^{VERSION}$")
        self.assertEqual(self.log(NCCL_DEBUG="NONE"), "")
        client = self.start(*CLIENT, DROP_IN, env={"NCCL_CONF_FILE": "other"})
        self.assertIn('NCCL_P2P_DISABLE is "perhaps"', self.finish(client, status=1)[1])

    def test_a_conf_file_may_have_a_byte_order_mark_comments_and_quotes(self):
        lines = (
            "NCCL_DEBUG=WARN",
            "NCCL_MAX_NCHANNELS=16  # tuned",
            'NCCL_P2P_DISABLE="0"',
            "NCCL_DEBUG_FILE = 'log #1' # beside the job",
        )
        (self.scratch / ".nccl.conf").write_text("\r\n".join(lines), encoding="utf-8-sig")
        self.assertEqual(self.log(), "")
        self.assertRegex((self.scratch / "log #1").read_text(), VERSION)

    def test_a_conf_file_reads_alike_whatever_ends_its_lines(self):
        lines = ("# Ours", "", "NCCL_DEBUG=VERSION", "junk", "NCCL_COMM_BLOCKING=0")
        conf = self.scratch / ".nccl.conf"
        for end, last in (("\n", "\n"), ("\r\n", "\r\n"), ("\r", "\r"), ("\r", "")):
            with self.subTest(end=end, last=last):
                conf.write_bytes((end.join(lines) + last).encode())
                printed, warning = self.finish(self.start(*CLIENT, DROP_IN))
                self.assertRegex(printed, VERSION)
                self.assertIn("in progress", printed)
                self.assertIn(f"line 4 of {conf} has no effect", warning)

    def test_what_cannot_be_read_of_a_conf_file_gets_one_warning(self):
        def warning(**env):
            return self.finish(self.start(*CLIENT, DROP_IN, env=env))[1]

        conf = self.scratch / ".nccl.conf"
        expected = f"plait: line {{}} of {conf} has no effect: expected NAME=VALUE in UTF-8\n"
        conf.write_text("NCCL_DEBUG=INFO\nNCCL_PROTO=LL\n", encoding="utf-16")
        self.assertEqual(warning(), expected.format(1))
        conf.write_text("# Ours\nexport NCCL_DEBUG=INFO\njunk\n=\nNCCL_DEBUG=VERSION\n")
        self.assertEqual(warning(), expected.format(2))
        for silence in ("none", "off"):
            self.assertRegex(self.log(PLAIT_DEBUG=silence), f"^{VERSION}$")
        self.assertIn('NCCL_CONF_FILE "gone": No such file', warning(NCCL_CONF_FILE="gone"))
        self.assertIn('NCCL_CONF_FILE ".": Is a directory', warning(NCCL_CONF_FILE="."))
        os.mkfifo(self.scratch / "pipe")
        self.assertEqual(warning(NCCL_CONF_FILE="pipe"), "")

    def test_blocking_is_overridden(self):
        self.assertEqual(self.log(NCCL_COMM_BLOCKING="0"), "in progress")

    def test_ranks_meet_at_the_comm_id(self):
        script = 'NCCL_COMM_ID=127.0.0.1:$MASTER_PORT exec "$@"'
        job = (PLAIT, "run", "-n", "3", "sh", "-c", script, "sh", *CLIENT, DROP_IN)
        self.assertEqual(self.output_of(*job), "sum 6\n" * 3)

    def test_plaits_deadline_holds_if_it_is_set(self):
        client = self.start(*CLIENT, DROP_IN, env={"WORLD_SIZE": "2", "PLAIT_TIMEOUT": "100ms"})
        self.assertRegex(self.finish(client, status=1)[1], "error 6: .*rank 1 did not join")

    def test_an_aborted_init_leaves_no_thread(self):
        self.assertEqual(self.output_of(sys.executable, HERE / "quitter.py", DROP_IN), "left\n")

    def test_nccls_own_word_for_unset_is_taken(self):
        self.assertEqual(self.log(NCCL_MAX_NCHANNELS="-2", NCCL_P2P_DISABLE=" -2"), "")

    def test_plait_env_checks_the_conf_file(self):
        (self.scratch / ".nccl.conf").write_text("NCCL_P2P_DISABLE=perhaps\n")
        for words in ("env", "env --json"):
            errors = self.finish(self.start(PLAIT, *words.split()), status=1)[1]
            self.assertRegex(errors, 'NCCL_P2P_DISABLE is "perhaps".* nccl.conf')

    def test_plait_env_tells_the_effect_of_each(self):
        conf = self.scratch / ".nccl.conf"
        conf.write_text("NCCL_MAX_NCHANNELS=4\nNCCL_PROTO=LL\nnccl_debug=INFO\n")
        env = {"NCCL_PROTO": "Simple", "ACCL_LOG_TIME": "1", "ACCL_OTHER": "1"}
        env |= {"NCCL_NET": "Socket", "NCCL_NET_GDR_LEVEL": "SYS"}
        table = self.plait("env", env=env)[0]
        self.assertRegex(table, "\nNCCL_PROTO +environment +None on Plait's own engines\n")
        self.assertRegex(table, "\nnccl_debug .*conf +None on Plait's own engines\n")
        self.assertRegex(table, "\nACCL_OTHER +environment +None on Plait's own engines\n")
        self.assertRegex(table, "\nACCL_LOG_TIME +environment +1 puts the time")
        self.assertRegex(table, "\nNCCL_NET +environment +Chooses the network")
        self.assertRegex(table, "\nNCCL_NET_GDR_LEVEL +environment +Whether the plugin")
        listed = json.loads(self.plait("env --json", env=env)[0])["nccl"]
        self.assertIn({"name": "NCCL_PROTO", "source": "environment", "effect": None}, listed)
        effect = "An alias of PLAIT_CUDA_MAX_BLOCKS"
        self.assertIn({"name": "NCCL_MAX_NCHANNELS", "source": str(conf), "effect": effect}, listed)


if __name__ == "__main__":
    unittest.main()
