"""Compile each kernel for Ampere, Ada and Hopper, and print its shared memory. It needs no GPU."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from lpcsm.ops.delta import delta_rule
from lpcsm.ops.mixing import mix_streams
from lpcsm.ops.ont import ont_recurrence
from lpcsm.ops.scan import gated_scan
from lpcsm.ops.sinkhorn import sinkhorn
from lpcsm.runtime import fast_paths

TYPES = {torch.float32: "*fp32", torch.bfloat16: "*bf16", int: "i32", float: "fp32"}
compiled = set()


def compile_in_place_of_running(kernel, *arguments, grid, warmup, **options):
    key = (kernel, *(x for x in arguments if isinstance(x, int)))
    if key in compiled:
        return
    compiled.add(key)
    signature, constants = {}, {}
    for parameter, value in zip(kernel.params, arguments, strict=True):
        if parameter.is_constexpr:
            signature[parameter.name], constants[parameter.name] = "constexpr", value
        else:
            signature[parameter.name] = TYPES[getattr(value, "dtype", type(value))]
    for capability in (80, 89, 90):
        source = ASTSource(kernel, signature, constants)
        binary = triton.compile(source, GPUTarget("cuda", capability, 32), options)
        assert binary.asm["cubin"]
        print(binary.metadata.shared)


def ones(*shape, dtype=torch.float32):
    return torch.ones(*shape, dtype=dtype, requires_grad=True)


triton.JITFunction.run = compile_in_place_of_running
fast_paths.active = fast_paths.FastPaths(kernels=True)
streams, update = ones(1, 2, 4, 768, dtype=torch.bfloat16), ones(1, 2, 768, dtype=torch.bfloat16)
for output in (
    gated_scan(ones(1, 2, 768), ones(1, 2, 768), ones(1, 768)),
    ont_recurrence(ones(1, 2, 768), ones(1, 2, 768), ones(1, 768), 0.5),
    mix_streams(streams, sinkhorn(ones(1, 2, 4, 4)), ones(1, 2, 4), update),
    *(
        delta_rule(*[ones(1, 2, 64, size)] * 2, ones(1, 2, 64, 1), ones(1), ones(1, size, size))
        for size in (64, 128, 192, 384)
    ),
):
    output.sum().backward()
