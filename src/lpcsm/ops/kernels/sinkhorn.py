"""Sinkhorn: a program keeps the matrices of many tokens in registers through every step."""

import triton
import triton.language as tl
from torch import Tensor

ENTRIES = 2048  # Of all the matrices that a program holds.


@triton.jit
def _places(n: int, tokens: int, N: tl.constexpr, TOKENS: tl.constexpr) -> tuple:
    """Offsets and masks: of the entries, [N, N, TOKENS], and of one step's sums, [N, TOKENS]."""
    index = tl.arange(0, N)
    token = tl.program_id(0).to(tl.int64) * TOKENS + tl.arange(0, TOKENS)
    line = index[:, None] * tokens + token[None, :]
    in_line = (index[:, None] < n) & (token[None, :] < tokens)
    entry = index[:, None, None] * n * tokens + line[None, :, :]
    return entry, (index[:, None, None] < n) & in_line[None, :, :], line, in_line


@triton.jit
def _forward(
    logits: tl.tensor, matrices: tl.tensor, sums: tl.tensor,
    steps: int, n: int, tokens: int, N: tl.constexpr, TOKENS: tl.constexpr,
) -> None:  # fmt: skip
    entry, inside, line, in_line = _places(n, tokens, N, TOKENS)
    matrix = tl.where(inside, tl.exp(tl.load(logits + entry, inside, 0.0)), 0.0)
    for _ in range(steps // 2):
        for axis in tl.static_range(2):
            total = tl.where(in_line, tl.sum(matrix, axis), 1.0)
            tl.store(sums + line, total, in_line)
            line += n * tokens
            matrix /= tl.expand_dims(total, axis)
    tl.store(matrices + entry, matrix, inside)


@triton.jit
def _backward(
    matrices: tl.tensor, last_sums: tl.tensor, d_matrices: tl.tensor, d_logits: tl.tensor,
    steps: int, n: int, tokens: int, N: tl.constexpr, TOKENS: tl.constexpr,
) -> None:  # fmt: skip
    entry, inside, line, in_line = _places(n, tokens, N, TOKENS)
    matrix = tl.load(matrices + entry, inside, 0.0)
    d_log = matrix * tl.load(d_matrices + entry, inside, 0.0)
    for _ in range(steps // 2):
        for undone in tl.static_range(2):
            d_log -= matrix * tl.expand_dims(tl.sum(d_log, 1 - undone), 1 - undone)
            matrix *= tl.expand_dims(tl.load(last_sums + line, in_line, 1.0), 1 - undone)
            line -= n * tokens
    tl.store(d_logits + entry, d_log, inside)


def _launch(kernel: triton.JITFunction, steps: int, *tensors: Tensor) -> None:
    n, _, tokens = tensors[0].shape
    padded = triton.next_power_of_2(n)
    at_once = ENTRIES // padded**2
    kernel[(triton.cdiv(tokens, at_once),)](*tensors, steps, n, tokens, padded, at_once)


def sinkhorn_forward(logits: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    matrix, sums = logits.new_empty(logits.shape), logits.new_empty(steps, *logits.shape[1:])
    _launch(_forward, steps, logits, matrix, sums)
    return matrix, sums


def sinkhorn_backward(matrix: Tensor, sums: Tensor, d_matrix: Tensor) -> Tensor:
    d_logits = matrix.new_empty(matrix.shape)
    _launch(_backward, len(sums), matrix, sums[-1], d_matrix, d_logits)
    return d_logits
