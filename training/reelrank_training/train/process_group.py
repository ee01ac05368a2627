"""The processes that share a fit: one, or several under `torchrun`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from reelrank.errors import ConfigError
from reelrank.options import DEVICE_VARIABLE


@dataclass(frozen=True)
class ProcessGroup:
    """Every member draws the same batches, works on its part of each, and applies the summed gradient."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def part(self, count: int) -> slice:
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def all_reduce(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over the members, in one exchange."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, total in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):  # type: ignore[no-untyped-call]
                tensor.copy_(total.view_as(tensor))

    def broadcast(self, figure: float) -> float:
        """The leader's figure, so that rounding cannot make the members decide differently."""
        shared = torch.tensor(float(figure) if self.leads else 0.0, device=self.device)
        self.all_reduce([shared])
        return shared.item()


def choose_device(configured: str) -> torch.device:
    choice = os.environ.get(DEVICE_VARIABLE) or configured
    if choice == "cuda" and not torch.cuda.is_available():
        raise ConfigError('device "cuda" was asked for, but PyTorch finds none; use "auto" or "cpu"')
    if choice == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))


@contextmanager
def join_process_group(device_choice: str) -> Iterator[ProcessGroup]:
    device = choose_device(device_choice)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
