"""What is public stays, and nothing becomes public unnoticed."""

import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import public


class Names(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.found = public.names()
        cls.promised = public.promised_names()

    def test_none_is_gone(self):
        self.assertEqual(sorted(self.promised - self.found), [], "programs rely on these")

    def test_each_is_listed(self):
        advice = "these would be kept for good; if they are worth that, run public.py"
        self.assertEqual(sorted(self.found - self.promised), [], advice)

    def test_each_command_s_help_has_an_example(self):
        for command in public.commands():
            with self.subTest(command):
                self.assertRegex(public.help_of(command), rf"(?m)^Example: .*plait {command}\b")

    def test_no_command_takes_an_abridged_flag(self):
        for command in public.commands():
            with self.subTest(command), self.assertRaises(subprocess.CalledProcessError) as refusal:
                public.output_of(public.PLAIT, command, "--hel")
            self.assertIn("there is no flag --hel", refusal.exception.stderr)


class Flags(unittest.TestCase):
    def test_a_long_flag_takes_the_same_kind_of_value_everywhere(self):
        values = {}
        for command in public.commands():
            pattern = r"(?m)^  (?:-\w, )?(--[\w-]+|-np)(\S*(?: \S+)?)  "
            for flag, value in re.findall(pattern, public.help_of(command)):
                self.assertEqual(values.setdefault(flag, value), value, f"{command} {flag}")
        self.assertEqual(values["-np"], " RANKS")

    def test_letters_are_for_nccl_tests_and_for_the_ranks_of_plait_run(self):
        letters = {name for name in public.flags() if re.fullmatch(r"flag (?!bench)\w+ -\w", name)}
        self.assertEqual(letters, {"flag run -n"})

    def test_other_spellings_are_refused(self):
        slips = {
            "doctor -n 2": "they are -np",
            "tune -n 2": "they are -np",
            "doctor -json": "there is no flag -json",
            "run --np 2 true": "there is no flag --np",
            "run -n 1 -bind core true": "there is no flag -bind",
        }
        for line, message in slips.items():
            with self.subTest(line):
                with self.assertRaises(subprocess.CalledProcessError) as refusal:
                    public.output_of(public.PLAIT, *line.split())
                self.assertIn(message, refusal.exception.stderr)


class Interface(unittest.TestCase):
    def breaks_in(self, abi):
        with tempfile.NamedTemporaryFile("w", suffix=".abi") as file:
            Path(file.name).write_text(abi)
            return public.abi_breaks(file.name)

    def test_types_and_layouts_are_as_promised(self):
        abi = public.abi_of(public.BUILD / "lib/libplait.so", public.ROOT / "include")
        if "<class-decl" not in abi:
            self.skipTest("this build has no debugging information")
        self.assertEqual(self.breaks_in(abi), "")

    def test_a_change_would_be_seen(self):
        changes = {
            "timeout_ms": (
                r"offset-in-bits='\d+'(>\s*<var-decl name='timeout_ms')",
                "offset-in-bits='8'",
            ),
            "PLAIT_MAX": (r"value='\d+'(/>\s*<enumerator name='PLAIT_AVG')", "value='77'"),
        }
        for name, (pattern, replacement) in changes.items():
            with self.subTest(name):
                changed = re.sub(pattern, replacement + r"\1", public.ABI.read_text())
                self.assertIn(name, self.breaks_in(changed))


if __name__ == "__main__":
    unittest.main()
