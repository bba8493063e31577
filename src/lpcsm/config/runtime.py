"""`runtime`: where models run. Each of these changes the rounding, and so the weights."""

from typing import Annotated, Literal

from pydantic import Field

from lpcsm.config.base import Count, Section


class Runtime(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: Annotated[Count, Field(le=1024)] = 1
    compile: bool | Literal["auto"] = "auto"
    micro_batch_tokens: Count = 16_384
