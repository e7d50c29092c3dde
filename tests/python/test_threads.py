"""PyTorch's threads share in long calls on CPU tensors."""

import os
import sys

import pytest
from ranks import BIN, output_of

# The tensors are NumPy's, so that only Plait can have started OpenMP's threads.
COMMON = """
import os, sys, numpy, torch, torch.distributed as dist, plait

def sum_and_count_new_threads(**where):
    dist.init_process_group("plait", **where)
    dist.barrier()
    values = numpy.arange(500_001) * (dist.get_rank() + 1)
    before = len(os.listdir("/proc/self/task"))
    dist.all_reduce(torch.from_numpy(values))
    assert (values == numpy.arange(500_001) * 3).all()
    os.write(1, b"%d\\n" % (len(os.listdir("/proc/self/task")) - before))
    dist.destroy_process_group()

torch.set_num_threads(5)
"""

FORKING = """
torch.ones(1_000_000).sum()
children = []
for rank in range(2):
    if (child := os.fork()) == 0:
        sum_and_count_new_threads(init_method=f"file://{sys.argv[1]}", rank=rank, world_size=2)
        os._exit(0)
    children.append(child)
sys.exit(any(os.waitpid(child, 0)[1] for child in children))
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="ranks on one core use no threads")
def test_a_long_call_uses_them():
    script = COMMON + "sum_and_count_new_threads()"
    output = output_of(BIN / "plait", "run", "-n", "2", "--", sys.executable, "-c", script)
    assert [int(line.split()[-1]) >= 4 for line in output.splitlines()] == [True, True]


def test_a_forked_rank_does_not_wait_for_those_of_its_parent(tmp_path):
    output = output_of(sys.executable, "-c", COMMON + FORKING, tmp_path / "store", timeout=60)
    assert [int(line) < 4 for line in output.splitlines()] == [True, True]
