"""The two ways to sum the ranks' gradients: after the backward pass, or by DDP during it."""

import contextlib
import gc
import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

# Optimizers' kernels are fastest on aligned tensors.
ALIGNMENT_ELEMENTS = 16


def dense_strides(tensor: Tensor) -> tuple[int, ...]:
    """Its own, unless it has gaps or overlaps. Fused optimizers want a parameter's in its state."""
    if tensor.is_contiguous():
        return tensor.stride()
    return torch.empty_like(tensor, device="meta").stride()


class Bucket:
    """The gradients of parameters of one dtype, and after them a mark for each that has one."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        offsets = [0]
        for parameter in parameters:
            end = offsets[-1] + parameter.numel()
            offsets.append(end + -end % ALIGNMENT_ELEMENTS)
        self._parameters = parameters
        self._flat = parameters[0].new_zeros(offsets[-1] + len(parameters))
        self._marks = self._flat[offsets[-1] :]
        self._views = [
            self._flat.as_strided(parameter.shape, dense_strides(parameter), offset)
            for parameter, offset in zip(parameters, offsets, strict=False)
        ]
        # This rank's own gradients are kept until the next pass, as under DDP. If they were freed
        # with the activations, malloc() would shrink the heap, and each pass fault it in again.
        self._spent: list[Tensor] = []

    def release_spent(self) -> None:
        self._spent = []

    def _gather(self) -> list[int]:
        """Returns which parameters have no gradient here."""
        targets, sources, unused = [], [], []
        for index, (parameter, view) in enumerate(zip(self._parameters, self._views, strict=True)):
            gradient = parameter.grad
            if gradient is None:
                unused.append(index)
                view.zero_()
            elif gradient.is_sparse:
                raise TypeError("A job takes sparse gradients only with ddp=")
            else:
                targets.append(view)
                sources.append(gradient)
        if targets:
            torch._foreach_copy_(targets, sources)
        if self._flat.is_cpu:
            self._spent = sources
        self._marks.fill_(1)
        if unused:
            self._marks[unused] = 0
        return unused

    def sum(self) -> None:
        """As in one process, a parameter that no rank has used is left without a gradient."""
        unused = self._gather()
        dist.all_reduce(self._flat)
        for parameter, view in zip(self._parameters, self._views, strict=True):
            parameter.grad = view
        marks = self._marks.tolist() if unused else []
        for index in unused:
            if not marks[index]:
                self._parameters[index].grad = None


class Plain:
    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._parameters = list(model.parameters())
        self._trained: list[bool] = []
        self._buckets: list[Bucket] = []

    def begin(self) -> nn.Module:
        """Clears the gradients, and returns what to run."""
        for parameter in self._parameters:
            parameter.grad = None
        for bucket in self._buckets:
            bucket.release_spent()
        return self._model

    def factor(self, size: int) -> int:
        """What a loss is multiplied by, so that the ranks' gradients end up summed."""
        return 1

    def keeping_local(self) -> contextlib.AbstractContextManager[Any]:
        """For all passes of a step but its last."""
        return contextlib.nullcontext()

    def finish(self) -> None:
        trained = [parameter.requires_grad for parameter in self._parameters]
        if trained != self._trained:
            by_dtype: dict[torch.dtype, list[nn.Parameter]] = {}
            for parameter in self._parameters:
                if parameter.requires_grad:
                    by_dtype.setdefault(parameter.dtype, []).append(parameter)
            self._buckets = list(map(Bucket, by_dtype.values()))
            self._trained = trained
        with torch.no_grad():
            for bucket in self._buckets:
                bucket.sum()

    def forget_group(self) -> None:
        """The gradients stay."""


class Wrapped(Plain):
    """DDP rearranges its buckets as it runs, and a newcomer's must match. So each membership has a
    new wrapper."""

    def __init__(self, model: nn.Module, wrap: Callable[..., nn.Module]) -> None:
        super().__init__(model)
        self._wrap = wrap
        self._wrapper: Any = None
        self._will_sum = False

    def _note_pass(self, wrapper: Any, _: object) -> None:
        self._will_sum = wrapper.require_backward_grad_sync

    def begin(self) -> nn.Module:
        super().begin()
        if self._wrapper is None:
            wrapper = self._wrap(self._model, init_sync=False)
            if not hasattr(wrapper, "reducer"):
                raise TypeError(f"ddp must return a DistributedDataParallel, not {type(wrapper)}")
            wrapper.register_forward_pre_hook(self._note_pass)
            self._wrapper = wrapper
        self._will_sum = False
        module: nn.Module = self._wrapper
        return module

    def factor(self, size: int) -> int:
        return size

    def keeping_local(self) -> contextlib.AbstractContextManager[Any]:
        context: contextlib.AbstractContextManager[Any] = self._wrapper.no_sync()
        return context

    def finish(self) -> None:
        """DDP itself would notice only at the next step, when the replicas already differ."""
        if not self._will_sum:
            raise RuntimeError("With ddp, the function must call the model that it is given")
        self._wrapper._check_reducer_finalized()

    def forget_group(self) -> None:
        """Its buckets are as large as the model, so they must not wait for the collector."""
        if self._wrapper is None:
            return
        self._wrapper._remove_autograd_hooks()
        remains = weakref.ref(self._wrapper)
        self._wrapper = None
        if remains() is not None:
            gc.collect()
