"""`runtime`: where and how models run. Of these, only `precision` makes finished work stale."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lpcsm.config.base import Count, Section

Switch = bool | Literal["auto"]


class Runtime(Section):
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Annotated[Count, Field(le=1024)] = 1
    onednn: Switch = "auto"
    compile: Switch = "auto"
    kernels: Switch = "auto"
    flex_attention: Switch = "auto"
    cuda_graph: Switch = "auto"
    micro_batch_tokens: Count = 16_384
    processes: Annotated[Count, Field(le=64)] = 1
    machines: Annotated[Count, Field(le=1024)] = 1
    launcher: tuple[str, ...] = ()
    """A command that runs its arguments once on each machine, such as `srun`."""
    rendezvous: str | None = None

    @property
    def world_size(self) -> int:
        return self.processes * self.machines

    @model_validator(mode="after")
    def _machines_can_meet(self) -> Self:
        if self.machines > 1 and not (self.launcher and self.rendezvous):
            raise ValueError("several machines need a launcher and a rendezvous (HOST:PORT)")
        return self
