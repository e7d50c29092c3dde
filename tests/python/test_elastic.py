"""plait.elastic: whatever befalls the ranks, those that remain train as one process would."""

import fcntl
import importlib
import itertools
import os
import signal
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from crews import (
    DDP,
    assert_like_one_process,
    die,
    run_crew,
    start,
    train,
    until_size,
    with_and_without_ddp,
)
from lessons import Lesson
from ranks import await_signpost, signpost, until
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef

from plait import elastic

on_either_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.fatal])]
)


def at_step(step, action):
    """A mishap that happens once."""
    has_happened = False

    def mishap(job):
        nonlocal has_happened
        if job.steps == step and not has_happened:
            has_happened = True
            action()

    return mishap


def member_class():
    """Only ranks may load the binding, since another test must find it unloaded."""
    return importlib.import_module("plait._C").Member


def steps_of(diary):
    return [step for step, _ in diary.passes]


@on_either_device
@with_and_without_ddp
def test_a_killed_rank_is_done_without_and_then_replaced(ddp, device):
    def run(seat):
        if seat == 3:
            await_signpost("shrunk")
        mishaps = {0: at_step(3, die), 1: at_step(5, lambda: signpost("shrunk"))}
        return train(seat, until_size(3, after=4), mishaps.get(seat), device, ddp=ddp)

    diaries = run_crew(run, 3, newcomers=1, lost=[0], hosts=2 if ddp else 1)
    assert_like_one_process(diaries)
    assert [diaries[1].sizes[step] for step in range(5)] == [3, 3, 3, 2, 2]
    assert min(diaries[3].losses) > 5


@pytest.mark.gpu
@pytest.mark.fatal
def test_a_host_that_waits_for_a_failed_call_on_the_gpu_is_freed():
    def run(seat):
        def mishap(job):
            if seat == 1 and job.steps == 2:
                die()
            ranks = torch.ones(1, device="cuda")
            dist.all_reduce(ranks)
            ranks.item()

        return train(seat, 5, mishap, "cuda")

    assert_like_one_process(run_crew(run, 3, lost=[1]))


@with_and_without_ddp
def test_a_share_that_has_grown_is_cut_into_micro_batches(ddp):
    def run(seat):
        return train(seat, 4, at_step(2, die) if seat > 1 else None, ddp=ddp, micro_batch_size=2)

    diaries = run_crew(run, 5, lost=[2, 3, 4])
    assert_like_one_process(diaries)
    assert max(len(indices) for _, indices in diaries[0].passes) == 2
    assert [steps_of(diaries[0]).count(step) for step in (0, 3)] == [2, 3]


@on_either_device
@pytest.mark.parametrize("doubters", [{1}, {0, 1, 2}], ids=["one", "all"])
def test_a_step_whose_vote_fails_happens_on_all_ranks_or_on_none(doubters, device):
    def run(seat):
        vote, votes = member_class().sum, []

        def lose_the_third_result(member, own):
            votes.append(vote(member, own))
            if len(votes) == 3:
                signpost(f"voted{seat}")
            if len(votes) == 3 and seat in doubters:
                for other in range(3):
                    await_signpost(f"voted{other}")
                member.revoke()
                raise dist.DistBackendError("revoked")
            return votes[-1]

        member_class().sum = lose_the_third_result
        return train(seat, 3, device=device)

    diaries = run_crew(run, 3)
    assert_like_one_process(diaries)
    assert steps_of(diaries[1]) == ([0, 1, 2] if doubters == {1} else [0, 1, 2, 2])


@pytest.mark.parametrize("victim", [0, 2], ids=["giver", "taker"])
def test_a_death_in_the_copy_of_the_state_is_got_over(victim):
    """The job makes no step until the last seat has come, which it does after that death."""

    def run(seat):
        def die_at_a_matrix(move):
            def move_or_die(tensor, *arguments, **options):
                if tensor.dim() == 2:
                    signpost("died")
                    die()
                return move(tensor, *arguments, **options)

            return move_or_die

        if seat == victim:
            dist.isend, dist.irecv = die_at_a_matrix(dist.isend), die_at_a_matrix(dist.irecv)
        if seat == 3:
            await_signpost("died")
        return train(seat, 3, min_size=3)

    assert_like_one_process(run_crew(run, 2, newcomers=2, lost=[victim]))


def test_a_newcomer_does_not_go_on_from_its_own_weights_when_the_state_is_lost():
    def run(seat):
        if seat == 0:
            dist.isend = lambda *_: die()
            train(seat, 1, min_size=2)
        with pytest.raises(elastic.LeftOutError, match="that had the job's state are lost"):
            train(seat, 1, min_size=2)

    run_crew(run, 1, newcomers=1, lost=[0])


def test_no_other_rank_founds_the_job_if_rank_0_is_lost_first():
    def run(seat):
        if seat == 0:
            dist.broadcast = lambda *_, **__: die()
        with pytest.raises(elastic.LeftOutError, match="that had the job's state are lost"):
            train(seat, 1)

    run_crew(run, 2, lost=[0])


def test_an_optimizers_state_keeps_its_dtype_on_the_way():
    def run(seat):
        model = nn.Linear(1, 1).bfloat16()
        optimizer = torch.optim.SGD(model.parameters())
        if seat == 0:
            optimizer.state[model.weight]["master"] = torch.tensor([1.0001])
        with elastic.Job(model, optimizer, samples=2, batch_size=2):
            assert torch.equal(optimizer.state[model.weight]["master"], torch.tensor([1.0001]))

    run_crew(run, 2)


def test_the_scripts_own_collective_fails_on_all_ranks_after_a_step_in_doubt():
    def run(seat):
        vote, is_lost = member_class().sum, [seat == 1]

        def lose_the_first_result(member, own):
            total = vote(member, own)
            if is_lost and is_lost.pop():
                await_signpost("voted")
                member.revoke()
                raise dist.DistBackendError("revoked")
            signpost("voted")
            return total

        member_class().sum = lose_the_first_result
        with start(Lesson(seat)) as job:
            job.backward(lambda model, indices: model(indices))
            with pytest.raises(dist.DistBackendError, match="revoked"):
                dist.all_reduce(torch.ones(3))
            job.backward(lambda model, indices: model(indices))
            dist.all_reduce(torch.ones(3))

    run_crew(run, 2)


def test_newcomers_join_through_a_store():
    def run(seat):
        return train(seat, until_size(4), store=dist.FileStore(os.environ["STORE"]))

    assert_like_one_process(run_crew(run, 2, newcomers=2, hosts=2, PLAIT_JOIN_AT="store"))


def test_a_rank_that_raises_leaves_and_the_others_go_on():
    def fail():
        raise MemoryError

    def run(seat):
        if seat != 1:
            diary = train(seat, 4, ddp=DDP)
            signpost("done")
            return diary
        with pytest.raises(MemoryError):
            train(seat, 4, at_step(1, fail), ddp=DDP)
        assert not dist.is_initialized()
        return await_signpost("done")

    assert_like_one_process(filter(None, run_crew(run, 3)))


@pytest.mark.parametrize("entrance", [True, False])
def test_too_few_ranks_stop_with_their_state_whole(entrance):
    def run(seat):
        lesson = Lesson(seat)
        job = start(lesson, min_size=3, timeout=timedelta(seconds=60))
        job._timeout = timedelta(seconds=0.1)
        job.backward(lambda model, indices: model(indices))
        lesson.step()
        if seat == 2:
            await_signpost("0")
            await_signpost("1")
            die()
        digest = lesson.digest()
        signpost(str(seat))
        reason = "no more came" if entrance else "none can join"
        with pytest.raises(elastic.TooFewRanksError, match=f"After 1 steps .* of the 3 .*{reason}"):
            job.backward(lambda model, indices: model(indices))
        assert (job.steps, lesson.digest()) == (1, digest)

    run_crew(run, 3, lost=[2], **({} if entrance else {"PLAIT_JOIN_AT": ""}))


def test_a_job_goes_on_from_a_checkpoint_at_another_size(tmp_path):
    def first(seat):
        lesson = Lesson(seat)
        with start(lesson) as job:
            while job.steps < 9:
                job.backward(lambda model, indices: model(indices))
                lesson.step()
        torch.save([part.state_dict() for part in lesson.state], tmp_path / str(seat))

    def second(seat):
        lesson = Lesson(seat)
        if seat == 0:
            saved = torch.load(tmp_path / "1")
            for part, state in zip(lesson.state, saved, strict=True):
                part.load_state_dict(state)
        return train(seat, 12, lesson=lesson, steps=9 if seat == 0 else 0)

    run_crew(first, 2)
    assert_like_one_process(run_crew(second, 3))


@with_and_without_ddp
def test_a_step_that_is_redone_counts_once_in_the_buffers(ddp):
    def run(seat):
        model = nn.Sequential(nn.Conv2d(2, 2, 2), nn.BatchNorm2d(2))
        model = model.to(memory_format=torch.channels_last)
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        mishap = at_step(1, die if seat == 0 else lambda: None)

        def loss_of(model, indices):
            loss = model(torch.rand(len(indices), 2, 3, 3)).exp().mean()
            mishap(job)
            return loss

        with elastic.Job(model, optimizer, samples=9, batch_size=2, ddp=ddp) as job:
            while job.steps < 3:
                job.backward(loss_of)
                assert model[0].weight.grad.stride() == model[0].weight.stride()
                optimizer.step()
        assert model[1].num_batches_tracked == 3
        return model[0].weight.tolist()

    _, *weights = run_crew(run, 4, lost=[0])
    assert weights == [weights[0]] * 3


def test_a_ranks_own_gradients_keep_their_memory_until_the_next_pass_and_no_longer():
    def run(_):
        model, own = nn.Linear(1, 1), []
        model.weight.register_post_accumulate_grad_hook(
            lambda weight: own.append(StorageWeakRef(weight.grad.untyped_storage()))
        )

        def loss_of(model, indices):
            assert all(memory.expired() for memory in own)
            return model(torch.ones(len(indices), 1)).mean()

        with elastic.Job(model, samples=2, batch_size=2) as job:
            while job.steps < 2:
                job.backward(loss_of)
                assert not own[-1].expired()

    run_crew(run, 1)


def test_calls_that_always_differ_end_the_job():
    def run(seat):
        with pytest.raises(dist.DistBackendError, match=r"4 times in a row.*verdict mismatch"):
            train(seat, 1, lambda _: dist.all_reduce(torch.zeros(1 + seat)))

    run_crew(run, 2)


def make_dawdler():
    """It takes ever longer, so that it stands out however busy the machine is."""
    pauses = itertools.count(0.03, 0.002)
    return lambda _: time.sleep(next(pauses))


def left_out(seat, *arguments, **options):
    with pytest.raises(elastic.LeftOutError, match=f"rank {seat} is left out"):
        train(seat, *arguments, **options)


@pytest.mark.parametrize("place", ["in", pytest.param("between", marks=pytest.mark.slow)])
def test_a_rank_that_is_slow_in_or_between_steps_is_evicted_if_that_is_asked_for(place):
    def run(seat):
        options = {"evict": ["slow-rank"], "min_size": 2}
        dawdle = make_dawdler()
        if seat == 1:
            hooks = (until_size(2), dawdle) if place == "in" else (dawdle,)
            return left_out(seat, *hooks, **options)
        return train(seat, until_size(2), **options)

    assert_like_one_process(filter(None, run_crew(run, 3)))


@pytest.mark.slow
def test_a_slow_rank_stays_if_the_job_needs_it(capfd):
    def run(seat):
        mishap = make_dawdler() if seat == 1 else None
        return train(seat, 150, mishap, evict=["slow-rank"], min_size=3)

    assert_like_one_process(run_crew(run, 3))
    assert "verdict slow-rank: rank 1" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("device", "ddp"),
    [
        pytest.param("cpu", None, marks=pytest.mark.slow),
        pytest.param("cpu", DDP, marks=pytest.mark.slow),
        pytest.param("cuda", DDP, marks=[pytest.mark.gpu, pytest.mark.fatal]),
    ],
)
def test_a_frozen_rank_is_evicted_and_wakes_to_an_error(device, ddp, tmp_path):
    def freeze():
        (tmp_path / "pid").write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)

    def thaw():
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGCONT)

    def run(seat):
        if seat == 0:
            return left_out(seat, 20, at_step(2, freeze), device, ddp=ddp)
        return train(seat, 20, at_step(4, thaw) if seat == 1 else None, device, ddp=ddp)

    assert_like_one_process(filter(None, run_crew(run, 3)))


@pytest.mark.slow
def test_a_newcomer_that_freezes_once_it_has_met_the_ranks_holds_them_up_only_briefly(tmp_path):
    def freeze_at_the_line_that_says_so():
        reader, writer = os.pipe()
        fcntl.fcntl(reader, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGSTOP)
        fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
        os.dup2(writer, 2)
        os.environ["PLAIT_DEBUG"] = "info"
        (tmp_path / "pid").write_text(str(os.getpid()))

    def run(seat):
        if seat == 2:
            freeze_at_the_line_that_says_so()
            return train(seat, 0)
        shrinks = []
        shrink = member_class().shrink
        member_class().shrink = lambda member, named: (
            shrinks.append(member.size) or shrink(member, named)
        )
        diary = train(seat, lambda _: shrinks == [3], timeout=timedelta(hours=1))
        if seat == 0:
            os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
        return diary

    assert_like_one_process(run_crew(run, 2, newcomers=1, lost=[2]))


@pytest.mark.slow
def test_a_rank_that_hangs_is_evicted_if_that_is_asked_for():
    def run(seat):
        if seat == 2:
            return left_out(seat, 5, at_step(2, until_told), evict=["absent"])
        diary = train(seat, 5, evict=["absent"])
        signpost("done")
        return diary

    def until_told():
        until(Path(os.environ["STORE"]).with_name("done").exists, seconds=60)

    assert_like_one_process(filter(None, run_crew(run, 3)))
