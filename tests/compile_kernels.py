"""Compile each kernel, at the paper preset's sizes, for Ampere and Hopper. It needs no GPU."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from lpcsm.ops import dispatch
from lpcsm.ops.delta import delta_rule
from lpcsm.ops.mixing import mix_streams
from lpcsm.ops.ont import ont_recurrence
from lpcsm.ops.scan import gated_scan
from lpcsm.ops.sinkhorn import sinkhorn

TYPES = {torch.float32: "*fp32", torch.bfloat16: "*bf16", int: "i32", float: "fp32"}
compiled = set()


def compile_in_place_of_running(kernel, *arguments, **_):
    if kernel in compiled:
        return
    compiled.add(kernel)
    signature, constants = {}, {}
    for parameter, value in zip(kernel.params, arguments, strict=True):
        if parameter.is_constexpr:
            signature[parameter.name], constants[parameter.name] = "constexpr", value
        else:
            signature[parameter.name] = TYPES[getattr(value, "dtype", type(value))]
    for capability in (80, 90):
        source = ASTSource(kernel, signature, constants)
        assert triton.compile(source, target=GPUTarget("cuda", capability, 32)).asm["cubin"]
        print("compiled")


def ones(*shape, dtype=torch.float32):
    return torch.ones(*shape, dtype=dtype, requires_grad=True)


triton.JITFunction.run = compile_in_place_of_running
dispatch.has_kernels = lambda device: True
streams, update = ones(1, 2, 4, 768, dtype=torch.bfloat16), ones(1, 2, 768, dtype=torch.bfloat16)
for output in (
    gated_scan(ones(1, 2, 768), ones(1, 2, 768), ones(1, 768)),
    ont_recurrence(ones(1, 2, 768), ones(1, 2, 768), ones(1, 768), 0.5),
    mix_streams(streams, sinkhorn(ones(1, 2, 4, 4)), ones(1, 2, 4), update),
    delta_rule(ones(1, 2, 64, 64), ones(1, 2, 64, 64), ones(1, 2, 64, 1), ones(1), ones(1, 64, 64)),
):
    output.sum().backward()
