"""The model one token at a time, straight from its equations. It shares only the weights."""

from types import SimpleNamespace

import torch
from reference_table import mixed_logits
from torch import cat, sigmoid, stack, tanh
from torch.nn.functional import normalize, silu, softplus


def norm(x, epsilon=1e-6):
    return x / (x.square().mean(-1, keepdim=True) + epsilon).sqrt()


def reference_logits(model, tokens):
    """`tokens` is one sequence."""
    config = model.config
    pasts = [empty_past(config) for _ in model.blocks]
    hiddens, logits = [], []
    for t, token in enumerate(tokens):
        x = model.embedding[token]
        if config.mhc:
            x = model.ends.entry * x
        for block, past in zip(model.blocks, pasts, strict=True):
            if config.mhc:
                pre, post, mixing = route(block.router, x)
                x = mixing @ x + torch.outer(post, update(block, config, past, pre @ x, t, token))
            else:
                x = x + update(block, config, past, x, t, token)
        if config.mhc:
            x = (model.ends.exit * x).sum(0)
        hiddens.append(norm(x) * model.output_gain)
        logits.append(model.embedding @ hiddens[-1])
    return mixed_logits(model, tokens, hiddens, logits) if model.table else stack(logits)


def empty_past(config):
    zero = torch.zeros(config.width, dtype=torch.float64)
    return SimpleNamespace(
        raw_key=zero,
        recent=[zero] * 8,
        matrices=None,
        keys=[],
        values=[],
        fast=zero,
        slow=zero,
        chunk=[],
        context=None,
        inputs=[],
        state=0,
    )


def route(router, streams):
    n = len(streams)
    routes = router.weight @ norm(streams.flatten())
    pre = sigmoid(router.gains[0] * routes[:n] + router.pre_bias)
    post = 2 * sigmoid(router.gains[1] * routes[n : 2 * n] + router.post_bias)
    mixing = (router.gains[2] * routes[2 * n :].view(n, n) + router.transport_bias).exp()
    for _ in range(20):
        mixing = mixing / mixing.sum(0, keepdim=True)
        mixing = mixing / mixing.sum(1, keepdim=True)
    return pre, post, mixing


def update(block, config, past, x, t, token):
    h = norm(x)
    mixer = {"Attention": attention, "GatedDeltaNet": gated_deltanet, "Mamba2": mamba2}
    context = mixer[type(block.mixer).__name__](block.mixer, config, past, h, t)
    if block.memory is not None:
        context = cat([context, memory(block.memory, config, past, h, token)])
    parts = [context]
    if config.predictive_coding:
        correction, mismatch = correct(block.correction, config, past, h, context)
        if config.sparse_control:
            correction = sparsify(block.control, config, correction, mismatch)
        parts.append(correction)
    fused = block.fuse.weight @ cat(parts)
    added = fused
    for level in block.feed_forward.levels:
        seen = x + (added if config.cms_arrangement == "chained" else fused)
        output = level.down.weight @ (level.up.weight @ norm(seen)).relu() ** 2
        added = added + (output if level.share is None else level.share * output)
    return added


def rotate(x, t):
    half = x.shape[-1] // 2
    angles = t * 10_000 ** (-torch.arange(half, dtype=torch.float64) / half)
    turned = torch.complex(x[:, :half], x[:, half:]) * torch.exp(1j * angles)
    return cat([turned.real, turned.imag], -1)


def attention(part, config, past, h, t):
    query, key, value = (part.project.weight @ h).view(3, config.heads, -1)
    share = sigmoid(part.key_mix) if config.key_mix else 0
    mixed = (1 - share) * key + share * past.raw_key.view_as(key)
    past.raw_key = key
    past.keys.append(rotate(norm(mixed), t))
    past.values.append(value)
    seen = slice(-part.reach, None) if part.reach else slice(None)
    query = rotate(part.sharpness * norm(query), t)
    scores = (stack(past.keys[seen]) * query).sum(-1) / query.shape[-1] ** 0.5
    return (scores.softmax(0)[..., None] * stack(past.values[seen])).sum(0).flatten()


def convolve(part, past, x):
    past.inputs.insert(0, x)
    total = sum(weight * x for weight, x in zip(part.weight.flip(0), past.inputs, strict=False))
    return silu(total if part.bias is None else total + part.bias)


def step_and_decay(part, x):
    step = softplus(x + part.step_bias)
    return step[:, None, None], (-part.log_rate.exp() * step).exp()[:, None, None]


def gated_deltanet(part, config, past, h, t):
    qkv, gate = (part.project.weight @ h).split([3 * len(h), len(h)])
    query, key, value = convolve(part.convolution, past, qkv).view(3, config.heads, -1, 1)
    query, key = (x / (x.square().sum(1, keepdim=True) + 1e-6).sqrt() for x in (query, key))
    strength, step = (part.project_gates.weight @ h).chunk(2)
    state = step_and_decay(part.decay, step)[1] * past.state + torch.zeros_like(key @ value.mT)
    past.state = state + sigmoid(strength)[:, None, None] * key @ (value - state.mT @ key).mT
    read = (past.state.mT @ query)[..., 0] / query.shape[1] ** 0.5
    return (norm(read, 1e-5) * part.gain).flatten() * silu(gate)


def mamba2(part, config, past, h, t):
    gate, inputs = (part.project.weight @ h).tensor_split([part.width])
    x, b, c = convolve(part.convolution, past, inputs).split([part.width, part.state, part.state])
    x, (step, decay) = (
        x.view(config.heads, -1),
        step_and_decay(part.decay, part.project_steps.weight @ h),
    )
    past.state = decay * past.state + step * b[:, None] * x[:, None]
    return norm((c @ past.state + part.skip * x).flatten() * silu(gate)) * part.gain


def memory(part, config, past, h, token):
    contents, fast = [], h
    if config.fast_memory:
        gate, value = (part.fast.project.weight @ h).chunk(2)
        decay = sigmoid(gate + part.fast.decay_bias)
        fast = past.fast = decay * past.fast + (1 - decay) * tanh(value)
        contents.append(fast)
    if type(part.slow).__name__ == "VectorMemory":
        contents.append(vector_memory(part.slow, config, past, fast))
    if type(part.slow).__name__ == "AssociativeMemory":
        contents.append(associative_memory(part.slow, config, past, h, token))
    return part.fuse.weight @ (sigmoid(part.query.weight @ h) * cat(contents))


def vector_memory(part, config, past, fast):
    s = past.slow
    past.chunk.append(fast)
    if len(past.chunk) == config.chunk:
        c, gate = (part.project.weight @ stack(past.chunk).mean(0)).chunk(2)
        new = c - (c @ s) / (s @ s) * s if s.any() else c
        amplified = {"ont": new, "gain": c, "none": 0 * c}[config.novelty]
        keep = sigmoid(gate + part.gate_bias)
        past.slow = keep * s + (1 - keep) * tanh(c + config.novelty_gain * amplified)
        past.chunk = []
    return s


def signature(token, channel, prime=2**31 - 1):
    mixed = (token * 48_271 + channel * 7_919_993) % prime
    return 1 if ((mixed**2 + 1_103_515_245) ** 2 + 12_345) % prime % 2 else -1


def associative_memory(part, config, past, h, token):
    heads, size = config.memory_heads, config.width // config.memory_heads
    x = 0.3 * h + torch.tensor([signature(int(token), c) for c in range(config.width)])
    x = x if part.reads_tokens else h
    before = (part.taps * stack(past.recent[-len(part.taps) :])).sum(0)
    past.recent.append(x)
    now = (part.taps * stack(past.recent[-len(part.taps) :])).sum(0)
    key, query = (normalize((part.address.weight @ c).view(heads, size)) for c in (before, now))
    opening = sigmoid(0.03 * part.strength_weight @ cat([h, before]) + part.strength_bias)
    strength = (1.1 * opening - 0.1).relu().detach() + opening - opening.detach()
    past.chunk.append((key, (part.value.weight @ x).view(heads, size), strength))
    past.matrices = past.matrices or [x.new_zeros(size, size)] * heads

    reads = []
    for head, matrix in enumerate(past.matrices):
        writes = [[x[head] for x in write] for write in past.chunk]
        descent = sum(beta * torch.outer(k, v - matrix.T @ k) for k, v, beta in writes)
        reads.append(part.read_gain * norm((matrix + descent).T @ query[head], 1e-3))
        if len(past.chunk) == config.chunk:
            curvature = sum(beta * torch.outer(k, k) for k, _, beta in writes).norm()
            past.matrices[head] = sigmoid(part.decay[head]) * (matrix + descent / max(1, curvature))
    if len(past.chunk) == config.chunk:
        past.chunk = []
    return cat(reads)


def correct(part, config, past, h, context):
    before = torch.zeros_like(context) if past.context is None else past.context
    past.context = context
    prediction = estimate = part.predict[2].weight @ silu(part.predict[0].weight @ before)
    for _ in range(config.refinements):
        drive = part.from_context.weight @ context + part.from_mismatch.weight @ (h - estimate)
        estimate = estimate + part.refine.weight @ silu(drive)
    return estimate - prediction, (h - prediction).square().mean()


def sparsify(part, config, correction, mismatch):
    if config.fixed_ratios:
        ratio = torch.tensor([part.fixed_ratio], dtype=torch.float64)
    else:
        opening = sigmoid(part.slope * (mismatch.detach() + 1e-6).log() + part.bias)
        ratio = config.min_ratio + (config.max_ratio - config.min_ratio) * opening
    groups = list(correction.view(config.channel_groups, -1))
    wanted = ratio * len(groups)
    strongest_first = sorted(range(len(groups)), key=lambda g: -groups[g].norm().item())
    for rank, g in enumerate(strongest_first):
        soft = sigmoid(wanted - rank - 0.5)
        groups[g] = groups[g] * (float(rank < round(wanted.item())) + soft - soft.detach())
    return cat(groups)
