"""Gives PyTorch the backend under each of its names."""

from __future__ import annotations

import atexit
import functools
import os
import re
import sys
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from plait import _binding

if TYPE_CHECKING:
    from torch._C._distributed_c10d import Store

    from plait import _C

DEVICES = ["cpu", "cuda"]


def _is_on(variable: str, default: bool) -> bool:
    """torch-ucc reads a switch as a number, and anything else as 0."""
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    number = re.match(r"[+-]?\d+", text)
    return number is not None and int(number[0]) != 0


def load() -> None:
    """What a process needs for its first group, and can do alone."""
    _binding.check()
    from plait import _ddp_log, _lookout, _shrinking, _workers  # noqa: F401 - It starts later.

    _workers.leave_in_order(os.getpid())
    _ddp_log.name_backends()
    _shrinking.mend_shrunk_groups()


def _make(
    name: str,
    store: Store,
    rank: int,
    size: int,
    timeout: timedelta,
    group_name: str = "",
    options: object = None,
) -> _C.Backend:
    load()
    from plait import _C, _lookout

    is_ucc = name == "ucc"
    is_high_priority = bool(getattr(options, "is_high_priority_stream", False)) or (
        is_ucc and _is_on("TORCH_UCC_HIGH_PRIORITY_STREAM", default=False)
    )
    blocks_host = is_ucc and _is_on("TORCH_UCC_BLOCKING_WAIT", default=True)
    if isinstance(options, _C.Member):
        backend = options.make_backend(store)
    else:
        backend = _C.make_backend(
            store, rank, size, timeout, group_name, name, blocks_host, is_high_priority
        )
    # Only now: while a process has one thread, set-up makes room for descriptors without a wait.
    _lookout.start()
    return backend


def _create(name: str, group: Any, options: object) -> _C.Backend:
    description = getattr(group, "group_desc", "undefined")
    group_name = group.group_id if description in ("", "undefined") else description
    return _make(
        name, group.store, group.group_rank, group.group_size, group.timeout, group_name, options
    )


def _register(name: str) -> None:
    creator = functools.partial(_create, name)
    dist.Backend.register_backend(name, creator, extended_api=True, devices=DEVICES)
    # Plait keeps a flight record of its own, and PyTorch's would double the time of a short call.
    if not any(map(os.environ.get, ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE"))):
        recording: set[str] = getattr(distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", set())
        recording.add(name)


def _has_pluggable_builtins() -> bool:
    """From 2.14 on, PyTorch makes its own backends through the registry too."""
    return hasattr(distributed_c10d, "_register_builtin_gloo_backend")


class _AnyBackend(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch._C._distributed_c10d.Backend)


def _stand_in_for_class(name: str) -> type:
    """Before 2.14, PyTorch makes its own backends by the names of their classes."""

    def make(_: type, store: Store, rank: int, size: int, timeout: timedelta) -> _C.Backend:
        return _make(name, store, rank, size, timeout)

    return _AnyBackend(f"PlaitAs{name.title()}", (), {"__new__": make})


def _leave() -> None:
    if "plait._C" in sys.modules:
        from plait import _C, _lookout

        _lookout.stop()
        _C.leave()


def register() -> None:
    if dist.is_available() and "PLAIT" not in dist.Backend._plugins:
        _register("plait")
        # Early, so that it runs after the script's own handlers.
        atexit.register(_leave)


def replace_ucc() -> None:
    _register("ucc")
    if not _has_pluggable_builtins() and dist.is_ucc_available():
        vars(distributed_c10d)["ProcessGroupUCC"] = _stand_in_for_class("ucc")


def replace_gloo() -> None:
    """The backend must not have Gloo's type: DDP would take it for Gloo's class, and crash."""
    _register("gloo")
    if not _has_pluggable_builtins():
        vars(distributed_c10d)["ProcessGroupGloo"] = _stand_in_for_class("gloo")
        types: Any = dist.ProcessGroup.BackendType
        types.GLOO = types.CUSTOM
