"""What the property tests do not reach: other forms of calls, groups, and refusals."""

import gc
import os
import threading
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from ranks import join, on_ranks, run_ranks, separate_hosts, until
from torch.distributed._functional_collectives import allow_inflight_collective_as_graph_input_ctx
from torch.distributed.distributed_c10d import _coalescing_manager


def full(value, count=4):
    return torch.full((count,), float(value))


def total_in(group=None):
    tensor = full(dist.get_rank())
    dist.all_reduce(tensor, group=group)
    return tensor[0].item()


@on_ranks(1)
def test_a_job_of_one_rank(rank):
    tensor = full(3)
    dist.all_reduce(tensor, dist._make_nccl_premul_sum(torch.tensor([2.0])), async_op=True).wait()
    dist.barrier()
    assert tensor.tolist() == [6] * 4


@on_ranks(3)
def test_objects(rank):
    objects = [{"rank": source, "text": "x" * 1000 * source} for source in range(3)]
    got = [None] * 3
    dist.all_gather_object(got, objects[rank])
    assert got == objects
    got = [None] * 3 if rank == 1 else None
    dist.gather_object(objects[rank], got, dst=1)
    assert got == (objects if rank == 1 else None)
    got = [None]
    dist.scatter_object_list(got, objects, src=2)
    assert got == [objects[rank]]
    got = list(objects) if rank == 0 else [None] * 3
    dist.broadcast_object_list(got)
    assert got == objects
    if rank == 0:
        dist.send_object_list(objects, 2)
    elif rank == 2:
        got = [None] * 3
        assert dist.recv_object_list(got, 0) == 0
        assert got == objects


@on_ranks(3)
def test_tags_and_any_source(rank):
    if rank > 0:
        works = [dist.isend(full(10 * rank + tag, 50_000), 0, tag=tag) for tag in (1, 2)]
        assert all(work.wait() for work in works)
        return
    tensor = full(0, 50_000)
    for tag in (2, 1):
        got = {dist.recv(tensor, tag=tag): tensor[-1].item() for _ in range(2)}
        assert got == {1: 10 + tag, 2: 20 + tag}


@on_ranks()
def test_a_batch_may_send_to_its_own_rank(rank):
    got = full(-1, 100_000)
    calls = [dist.P2POp(dist.isend, full(rank, 100_000), rank), dist.P2POp(dist.irecv, got, rank)]
    (work,) = dist.batch_isend_irecv(calls)
    work.wait(timedelta(seconds=30))
    assert work.is_completed()
    assert got.eq(rank).all()


@on_ranks()
def test_coalesced_forms(rank):
    for device in (None, torch.device("cpu")):
        sums = [full(rank + 1), torch.tensor([rank + 1, 5])]
        with _coalescing_manager(device=device, async_ops=True) as works:
            for tensor in sums:
                dist.all_reduce(tensor)
        works.wait()
        assert [tensor.tolist() for tensor in sums] == [[3] * 4, [3, 10]]

    wholes = [torch.empty(2), torch.empty(4)]
    with _coalescing_manager():
        for whole in wholes:
            dist.all_gather_into_tensor(whole, full(rank, len(whole) // 2))
    assert [whole.tolist() for whole in wholes] == [[0, 1], [0, 0, 1, 1]]

    parts = [torch.empty(1), torch.empty(2)]
    with _coalescing_manager():
        for part, whole in zip(parts, wholes, strict=True):
            dist.reduce_scatter_tensor(part, whole)
    assert [part.tolist() for part in parts] == [[2 * rank], [2 * rank] * 2]

    lists = [[torch.empty(1), torch.empty(2)] for _ in range(2)]
    dist.all_gather_coalesced(lists, parts)
    assert [torch.cat(tensors).tolist() for tensors in lists] == [[0] * 3, [2] * 3]


@pytest.mark.skipif(not hasattr(dist, "gather_single"), reason="came with PyTorch 2.14")
@on_ranks(3)
def test_gather_into_one_tensor(rank):
    whole = torch.zeros(6) if rank == 1 else None
    dist.gather_single(full(rank, 2), whole, dst=1)
    assert rank != 1 or whole.tolist() == [0, 0, 1, 1, 2, 2]


@on_ranks(3)
def test_inputs_and_outputs_may_overlap(rank):
    for shift in range(3):
        whole = torch.zeros(3, 5000)
        whole[(rank + shift) % 3] = rank
        dist.all_gather_into_tensor(whole.view(-1), whole[(rank + shift) % 3])
        assert whole.mean(1).tolist() == [0, 1, 2]

        rows = [full(rank, 5000) for _ in range(3)]
        dist.all_gather(rows, rows[(rank + shift) % 3])
        assert torch.equal(torch.stack(rows), whole)

        dist.reduce_scatter(rows[(rank + shift) % 3], rows)
        assert rows[(rank + shift) % 3].eq(3 * rank).all()

        dist.reduce_scatter_tensor(whole[(rank + shift) % 3], whole.view(-1))
        assert whole[(rank + shift) % 3].eq(3 * rank).all()

        for count in (5, 50_000):
            rows = [full(rank, count) for _ in range(3)]
            dist.gather(rows[shift], rows if rank == 0 else None)
            assert rank > 0 or [row.mean() for row in rows] == [0, 1, 2]
            dist.scatter(rows[shift], rows if rank == 0 else None)
            assert rows[shift].eq(rank).all()

    same = [torch.zeros(1)] * 3
    dist.all_gather(same, full(rank, 1))
    assert same[0].item() == 2

    tensor = torch.arange(3.0) + 10 * rank
    dist.all_to_all_single(tensor, tensor)
    assert tensor.tolist() == [rank, 10 + rank, 20 + rank]
    dist.all_to_all(list(tensor.split(1)), list(tensor.split(1)))
    assert tensor.tolist() == [10 * rank, 10 * rank + 1, 10 * rank + 2]

    splits = [3 * (peer == (rank + 1) % 3) for peer in range(3)]
    dist.all_to_all_single(tensor, tensor, splits[2:] + splits[:2], splits)
    assert tensor[0] == 10 * ((rank - 1) % 3)


@on_ranks(3)
def test_sparse_tensors_are_summed(rank):
    def dense(source):
        tensor = torch.zeros(6, 2)
        tensor[source : 2 * source] = source
        return tensor

    for is_async in (False, True):
        for sparse_dimensions in (1, 2):
            halves = (dense(rank) / 2).to_sparse(sparse_dimensions)
            tensor = torch.sparse_coo_tensor(
                torch.cat([halves.indices()] * 2, 1), torch.cat([halves.values()] * 2), (6, 2)
            )
            work = dist.all_reduce(tensor, async_op=is_async)
            result = work.get_future().wait()[0] if is_async else tensor
            assert torch.equal(result.to_dense(), sum(map(dense, range(3))))
            assert torch.equal(tensor.to_dense(), result.to_dense())
    with pytest.raises(ValueError, match=r"sparse tensor of rank . differs"):
        dist.all_reduce(torch.ones(3 + rank).to_sparse())
    assert total_in() == 3


@on_ranks()
def test_inference_mode_and_gradients(rank):
    for is_async in (False, True):
        with torch.inference_mode():
            outputs = list(torch.zeros(4, 2).unbind(1))
            work = dist.all_gather(outputs, full(rank + 1), async_op=is_async)
        if is_async:
            work.get_future().wait()
        assert [output.tolist() for output in outputs] == [[1] * 4, [2] * 4]

    leaf = torch.ones(3, 2).t().requires_grad_()
    dist.all_reduce(leaf)
    assert leaf.eq(2).all() and leaf.is_leaf


@on_ranks()
def test_a_refused_call_says_why_and_has_no_effect(rank):
    def batch_of(call, tensor, tag=0):
        return dist.batch_isend_irecv([dist.P2POp(call, tensor, 1, tag=tag)] * 2)

    four, world = torch.ones(4), dist.group.WORLD
    refusals = {
        "ReduceOp.BAND with Float": lambda: dist.all_reduce(four, dist.ReduceOp.BAND),
        "ReduceOp.AVG with Bool": lambda: dist.all_reduce(four.bool(), dist.ReduceOp.AVG),
        "with Float8_e4m3fnuz": lambda: dist.all_reduce(four.to(torch.float8_e4m3fnuz)),
        "expanded": lambda: dist.all_reduce(torch.ones(1).expand(4)),
        "root is rank 2": lambda: world.broadcast(four, 2),
        "one tensor a rank": lambda: world.allreduce([four, four]),
        "has 7 elements, but needs 4": lambda: dist.all_gather_into_tensor(torch.ones(7), four),
        "one dtype": lambda: dist.all_gather_into_tensor(torch.ones(8).int(), four),
        "list has 1 tensors": lambda: dist.all_gather([four], four),
        "has 3 elements, but this": lambda: dist.all_gather([four[:3]] * 2, four),
        "3 rows of the input do not": lambda: dist.all_to_all_single(torch.ones(3), four[:3]),
        r"\[5, -1\] do not make up": lambda: dist.all_to_all_single(four, four, [2, 2], [5, -1]),
        "tag is -1": lambda: dist.isend(four, 1 - rank, tag=-1),
        "tag is -2": lambda: batch_of(dist.isend, four, tag=-2),
        "write to an expanded": lambda: batch_of(dist.irecv, torch.ones(1).expand(4)),
        "only ReduceOp.SUM": lambda: dist.all_reduce(four.to_sparse(), dist.ReduceOp.MAX),
    }
    for reason, call in refusals.items() if rank == 0 else ():
        with pytest.raises((ValueError, TypeError), match=reason):
            call()
    assert four.eq(1).all()
    assert total_in() == 1


@pytest.mark.parametrize("hosts", [None, separate_hosts])
def test_subgroups(hosts):
    def run(rank):
        pairs = {ranks: dist.new_group(list(ranks)) for ranks in [(0, 1), (2, 3), (0, 2), (1, 3)]}
        for ranks, group in pairs.items():
            assert rank not in ranks or total_in(group) == sum(ranks)
        if rank > 0:
            assert total_in(dist.new_group([1, 2, 3], use_local_synchronization=True)) == 6
        half = dist.group.WORLD.split_group([rank % 2, rank % 2 + 2], group_name=f"half{rank % 2}")
        assert (half.rank(), half.size()) == (rank // 2, 2)
        assert total_in(half) == 2 + 2 * (rank % 2)
        assert (dist.group.WORLD.split_group([3], group_name="last") is None) == (rank != 3)

    run_ranks(run, 4, environment=hosts)


@on_ranks(backend=None)
def test_a_job_can_start_again_on_the_same_store(rank):
    for backend in ("plait", "cpu:plait", "plait"):
        join(backend, 2)
        group = dist.group.WORLD
        assert total_in() == 1
        dist.destroy_process_group()
        with pytest.raises(dist.DistBackendError, match="has been destroyed"):
            group.allreduce([full(0)])


@on_ranks()
def test_threads_use_groups_side_by_side(rank):
    totals = []

    def work(group):
        totals.append(sum(total_in(group) for _ in range(200)))

    threads = [threading.Thread(target=work, args=(dist.new_group(),)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == [200] * 3


@on_ranks()
def test_a_wait_takes_a_call_off_the_register_that_compiled_code_uses(rank):
    with allow_inflight_collective_as_graph_input_ctx():
        dist.all_reduce(full(1))
        dist.all_reduce(full(1), async_op=True).wait()
        assert torch._C._distributed_c10d._get_work_registry_size() == 0


@on_ranks()
def test_the_profiler_sees_calls(rank):
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(2, 3))
        dist.all_reduce(torch.ones(5), async_op=True).wait()
    events = [event for event in profile.function_events if event.name == "plait:all_reduce"]
    assert [event.input_shapes for event in events] == [[[2, 3]], [[5]]]


def resources():
    gc.collect()
    return {
        "files": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
        "mappings": len(Path("/proc/self/maps").read_text().splitlines()),
        "pages": int(Path("/proc/self/statm").read_text().split()[1]),
    }


@pytest.mark.parametrize(
    ("hosts", "count"),
    [(None, 200), *(pytest.param(h, 1000, marks=pytest.mark.slow) for h in (None, separate_hosts))],
)
def test_groups_that_are_destroyed_leave_nothing(hosts, count):
    def cycle(times):
        for _ in range(times):
            group = dist.new_group()
            dist.all_reduce(full(1), group=group, async_op=True).get_future().wait()
            dist.destroy_process_group(group)

    def run(rank):
        cycle(count // 4)
        before = resources()
        cycle(count)
        # A group has some hundred pages. The store keeps a key of each, and malloc some slack.
        allowed = {"files": 2, "threads": 0, "mappings": 20, "pages": 1000 + count}
        until(lambda: all(now - before[kind] <= allowed[kind] for kind, now in resources().items()))

    run_ranks(run, 3 if hosts else 2, environment=hosts)
