"""PyTorch's shrink_group()."""

import os
import signal

import pytest
import torch
import torch.distributed as dist
from ranks import await_signpost, on_ranks, run_ranks, separate_hosts, signpost
from torch.distributed.distributed_c10d import SHRINK_ABORT, shrink_group
from torch.nn.parallel import DistributedDataParallel


def members(rank, group=None):
    found = [None] * dist.get_world_size(group)
    dist.all_gather_object(found, rank, group)
    return found


def die_if(is_victim, rank):
    """Once all ranks have come this far."""
    signpost(f"ready{rank}")
    if is_victim:
        for other in range(dist.get_world_size()):
            await_signpost(f"ready{other}")
        os.kill(os.getpid(), signal.SIGKILL)


def gradient(model, rank):
    model.zero_grad()
    weight = model.module.weight
    model(torch.full_like(weight, rank)).sum().backward()
    dist.barrier()  # On a GPU, it is this that raises.
    return weight.grad.item()


@pytest.mark.parametrize("hosts", [None, separate_hosts])
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.fatal])]
)
def test_the_survivors_of_a_kill_go_on_with_ddp(hosts, device):
    def run(rank):
        layer = torch.nn.Linear(1, 1, bias=False, device=device)
        model = DistributedDataParallel(layer)
        # DDP arranges its buckets anew in the second pass.
        assert [gradient(model, rank) for _ in range(2)] == pytest.approx([1.5, 1.5])
        die_if(rank == 0, rank)
        with pytest.raises(RuntimeError, match="verdict dead: rank 0"):
            gradient(model, rank)
        del model
        shrink_group([0], shrink_flags=SHRINK_ABORT)
        assert (dist.get_rank(), members(rank)) == (rank - 1, [1, 2, 3])
        model = DistributedDataParallel(layer)
        assert [gradient(model, rank) for _ in range(3)] == pytest.approx([2, 2, 2])

    run_ranks(run, 4, lost=[0], environment=hosts)


@on_ranks(3)
def test_a_living_rank_is_left_out_of_a_subgroup(rank):
    group = dist.new_group()
    if rank != 1:
        assert members(rank, shrink_group([1], group)) == [0, 2]
    assert members(rank) == [0, 1, 2]


def test_a_lost_rank_must_be_in_the_list():
    def run(rank):
        die_if(rank >= 2, rank)
        with pytest.raises(dist.DistBackendError, match="Only 2 of the other 3 ranks remain"):
            shrink_group([2])
        shrink_group([2, 3])
        assert members(rank) == [0, 1]

    run_ranks(run, 4, lost=[2, 3])
