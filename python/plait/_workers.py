"""multiprocessing ends a forked worker by os._exit(), which runs no exit handlers. The other ranks
would take it for killed, and lose what it still had to send."""

import functools
import multiprocessing
import multiprocessing.util
import sys
import threading
from typing import Any

from torch.distributed import distributed_c10d

from plait import _C

AFTER_ALL_OTHERS = -sys.maxsize


def _shut_groups_down() -> None:
    for group in list(distributed_c10d._world.pg_map):
        for device in group._device_types:
            backend: Any = group._get_backend(device)
            if isinstance(getattr(backend, "wrapped_pg", backend), _C.Backend):
                backend.shutdown()


def _leave() -> None:
    if sys.exc_info()[0] not in (None, SystemExit):
        return  # It has crashed, and nothing may hold up its traceback.
    # Its threads may still use the groups, and older Pythons wait for them only after this.
    vars(threading)["_shutdown"]()
    if _C.settle_for_exit():
        _shut_groups_down()


@functools.cache
def leave_in_order(pid: int) -> None:
    """Acts once in each process. A worker that was spawned ends as any script does."""
    is_worker = multiprocessing.parent_process() is not None
    if is_worker and multiprocessing.get_start_method() != "spawn":
        multiprocessing.util.Finalize(None, _leave, exitpriority=AFTER_ALL_OTHERS)
