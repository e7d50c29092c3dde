"""The plugin as a file, held to NVIDIA's library: the wheel has no headers for plugins."""

import os
import subprocess
import sys
import unittest
from pathlib import Path

from layouts import Library

BUILD = Path(os.environ["BUILD_UNDER_TEST"])
PLUGIN = BUILD / "lib/libnccl-net-plait.so"
NCCL = Path(os.environ["LIBRARY_OF_NCCL"])

# Our table and our properties, for each version.
TYPES = {8: (8, 8), 9: (9, 9), 10: (10, 9), 11: (11, 11), 12: (11, 12)}

needs_nccl = unittest.skipUnless(NCCL.exists(), "it needs NVIDIA's library; see NCCL_HEADERS")


def output_of(*words, **settings):
    env = os.environ | settings
    done = subprocess.run(words, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def agree(ours, theirs):
    """An untyped pointer of ours stands for any, and NCCL's configuration is one int."""
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    is_pointer = isinstance(theirs, tuple) or theirs.endswith("*")
    return ours == theirs or (ours == "*" and is_pointer) or (ours, theirs) == ("int32*", "*")


class Plugin(unittest.TestCase):
    def test_it_exports_its_tables_and_needs_only_libc(self):
        exported = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", PLUGIN)
        self.assertCountEqual(exported.split(), [f"ncclNetPlugin_v{number}" for number in TYPES])
        rows = [line.split() for line in output_of("objdump", "-p", PLUGIN).splitlines()]
        needed = {row[1].partition(".")[0] for row in rows if row[:1] == ["NEEDED"]}
        others = {name for name in needed if not name.startswith("ld-linux")}
        self.assertLessEqual(others, {"libc", "libdl", "libpthread", "librt"})

    def test_it_stays_when_nccl_unloads_it(self):
        script = (
            "import _ctypes, os, sys\n"
            "_ctypes.dlclose(_ctypes.dlopen(sys.argv[1]))\n"
            "_ctypes.dlopen(sys.argv[1], os.RTLD_NOLOAD)"
        )
        self.assertEqual(output_of(sys.executable, "-c", script, PLUGIN), "")

    def assert_alike(self, ours, our_name, theirs, their_name):
        our_type, their_type = ours.named(our_name), theirs.named(their_name)
        our_fields, their_fields = dict(ours.fields(our_type)), dict(theirs.fields(their_type))
        self.assertEqual(our_type.number("byte_size"), their_type.number("byte_size"), their_name)
        self.assertEqual(list(our_fields), list(their_fields), their_name)
        for offset, our_field in our_fields.items():
            where = f"{their_name} at {offset}: {our_field} against {their_fields[offset]}"
            self.assertTrue(agree(our_field, their_fields[offset]), where)

    @needs_nccl
    def test_its_layouts_and_parameters_are_nccls(self):
        ours, nccl = Library(PLUGIN).unit("nccl/net/versions.c"), Library(NCCL)
        for version, (table, properties) in TYPES.items():
            theirs = nccl.unit(f"net/net_v{version}.cc")
            self.assert_alike(ours, f"net_plugin_v{table}", theirs, f"ncclNet_v{version}_t")
            self.assert_alike(
                ours, f"net_properties_v{properties}", theirs, f"ncclNetProperties_v{version}_t"
            )

    @needs_nccl
    def test_nccl_loads_each_version_by_name_and_drives_it(self):
        for version in TYPES:
            printed = output_of(
                BUILD / "tests/nccl/net/test_plugin_interface",
                f"plait-v{version}",
                NCCL_DEBUG="INFO",
            )
            self.assertIn(f"Loaded net plugin plait (v{version})", printed)


if __name__ == "__main__":
    unittest.main()
