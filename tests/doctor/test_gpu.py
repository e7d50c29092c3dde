"""plait doctor on real GPUs: what it has from NVML and CUDA must be what nvidia-smi says."""

import csv
import json
import os
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PLAIT = Path(os.environ.get("BUILD_UNDER_TEST", ROOT / "build")).resolve() / "bin/plait"
LIMIT_S = 60

MODES = {"Default": 0, "Prohibited": 2, "Exclusive_Process": 3}


def number(text):
    return int(text) if text.isdigit() else None


def pci(text):
    return [int(part, 16) for part in text.replace(".", ":").split(":")]


# The doctor's field, that of nvidia-smi, and how to read the second.
FIELDS = (
    ("name", "name", str),
    ("firmware", "vbios_version", str),
    ("capability", "compute_cap", lambda text: number(text.replace(".", ""))),
    ("compute_mode", "compute_mode", MODES.get),
    ("pcie_most_lanes", "pcie.link.width.max", number),
    ("ecc_errors", "ecc.errors.uncorrected.volatile.total", number),
    ("has_mig", "mig.mode.current", {"Enabled": True, "Disabled": False}.get),
)


def ask_nvidia_smi(field):
    """For each GPU."""
    words = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    output = subprocess.check_output(words, text=True, timeout=LIMIT_S)
    return [row[0].strip() for row in csv.reader(output.splitlines())]


def examine(*flags, **env):
    words = [PLAIT, "doctor", "--json", *flags]
    run = subprocess.run(
        words, env=os.environ | env, stdout=subprocess.PIPE, timeout=LIMIT_S, check=False
    )
    return json.loads(run.stdout)


def checks(report, *severities):
    return [found["check"] for found in report["findings"] if found["severity"] in severities]


class Gpus(unittest.TestCase):
    def test_the_facts_are_those_of_nvidia_smi(self):
        facts = examine()["hosts"][0]["gpu"]
        devices = facts["devices"]
        self.assertEqual(facts["driver"], ask_nvidia_smi("driver_version")[0])
        self.assertGreaterEqual(facts["driver_cuda"], 12000)
        self.assertGreater(facts["visible"], 0)
        self.assertEqual(
            [pci(gpu["pci"]) for gpu in devices], list(map(pci, ask_nvidia_smi("pci.bus_id")))
        )
        for own, theirs, read in FIELDS:
            with self.subTest(own):
                expected = list(map(read, ask_nvidia_smi(theirs)))
                self.assertEqual([gpu.get(own) for gpu in devices], expected)
        for gpu in devices:
            self.assertIsNotNone(gpu["throttle_reasons"])
            self.assertIn(gpu["power_state"], range(16))

    def test_working_gpus_have_no_failure(self):
        report = examine()
        self.assertEqual(checks(report, "failure"), [], report["findings"])

    def test_more_ranks_than_gpus_need_mps(self):
        report = examine("-np", "65", CUDA_MPS_PIPE_DIRECTORY="/nonexistent")
        self.assertIn("gpu-sharing", checks(report, "warning", "failure"))

    def test_a_variable_that_hides_every_gpu(self):
        self.assertIn("cuda", checks(examine(CUDA_VISIBLE_DEVICES="99"), "warning"))


if __name__ == "__main__":
    unittest.main()
