"""Causal attention, over a window or over everything, without a full score matrix."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from lpcsm.ops.dispatch import as_operator
from lpcsm.ops.padding import delay, pad_tokens
from lpcsm.ops.tiled_attention import attend_from_one_token, scores, tiled_attention
from lpcsm.runtime import fast_paths

FLEX_BLOCK = 128
# cuDNN, which new GPUs prefer, plans anew for each length of keys. Only training keeps to one.
ANY_LENGTH = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def attend(query: Tensor, key: Tensor, value: Tensor, window: int | None) -> Tensor:
    """Each query sees its own key and the `window - 1` before it, or all before it.

    All are [batch, heads, length, size]. Keys and values may begin with earlier tokens, at most
    `window - 1` of them; the queries belong to the last ones.
    """
    length, seen = query.shape[2], key.shape[2]
    if window is not None and seen > window:
        if fast_paths.active.flex_attention and torch.compiler.is_compiling() and length == seen:
            return flex_window(query, key, value, window)
        return _attend_in_blocks(query, key, value, window)
    if length == 1 and query.is_cpu and query.dtype == torch.bfloat16:
        return attend_from_one_token(query * query.shape[3] ** -0.5, key, value)
    if length == 1:
        return fused_attention(query, key, value)
    if query.is_cpu:
        rows = (x.flatten(0, 1) for x in (query * query.shape[3] ** -0.5, key, value))
        return tiled_attention(*rows).view(query.shape)
    if length == seen:
        return fused_attention(query, key, value, is_causal=True)
    return fused_attention(query, key, value, lower_right_mask(length, seen))


def lower_right_mask(queries: int, keys: int) -> Tensor:
    """A causal mask that a GPU's fused attention applies without building it."""
    from torch.nn.attention.bias import causal_lower_right  # Late: it imports the compiler.

    # Given the sizes, its constructor would allocate an unused tensor with an entry for each pair.
    mask = causal_lower_right(1, 1)
    mask.seq_len_q, mask.seq_len_kv = queries, keys
    return mask


def fused_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, is_causal: bool = False
) -> Tensor:
    if query.is_cpu or torch.is_grad_enabled():
        return F.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal)
    with sdpa_kernel(ANY_LENGTH):
        return F.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal)


def flex_window(query: Tensor, key: Tensor, value: Tensor, window: int) -> Tensor:
    """FlexAttention, which skips the blocks of scores outside the window once it is compiled."""
    from torch.nn.attention.flex_attention import BlockMask, flex_attention

    def visible(batch: Tensor, head: Tensor, query_at: Tensor, key_at: Tensor) -> Tensor:
        return (key_at <= query_at) & (query_at - key_at < window)

    # Listed by arithmetic, as `create_block_mask` would visit every pair of tokens.
    length = query.shape[2]
    block = torch.arange(-(-length // FLEX_BLOCK), dtype=torch.int32, device=query.device)
    first = (block - (window + FLEX_BLOCK - 2) // FLEX_BLOCK).clamp_min(0)
    mask = BlockMask.from_kv_blocks(
        (block - first + 1)[None, None],
        ((first[:, None] + block) % len(block))[None, None],
        BLOCK_SIZE=FLEX_BLOCK,
        mask_mod=visible,
        seq_lengths=(length, length),
    )
    return flex_attention(query, key, value, block_mask=mask)


def _attend_in_blocks(query: Tensor, key: Tensor, value: Tensor, window: int) -> Tensor:
    """Queries in blocks of `window`, each against its own block of keys and the one before.

    They see the lower triangle of the first and the upper triangle of the second, so one square
    holds exactly the scores that count.
    """
    batch, heads, length, size = query.shape
    missing, spare = window - (key.shape[2] - length), -length % window

    def blocks(x: Tensor) -> Tensor:
        return x.reshape(batch * heads, -1, window, size)

    def own_and_earlier(x: Tensor) -> tuple[Tensor, Tensor]:
        past, own = x.flatten(0, 1).split([window - missing, length], 1)
        own = pad_tokens(own, 0, spare)
        return blocks(own), blocks(delay(own, pad_tokens(past, missing, 0))[0])

    query = blocks(pad_tokens(query * size**-0.5, 0, spare))
    (own_key, earlier_key), (own_value, earlier_value) = map(own_and_earlier, (key, value))
    with torch.no_grad():
        is_own, hidden = window_masks(query, missing)
    weights = torch.lerp(scores(query, earlier_key), scores(query, own_key), is_own)
    weights = (weights + hidden).softmax(-1).to(value.dtype)
    own_weights = weights * is_own
    attended = own_weights @ own_value + (weights - own_weights) @ earlier_value
    return attended.view(batch, heads, -1, size)[:, :, :length]


def _masks_like(query: Tensor, missing: int) -> tuple[Tensor, Tensor]:
    _, blocks, window, _ = query.shape
    return query.new_empty(window, window), query.new_empty(blocks, window, window)


@as_operator(_masks_like)  # Or the compiler would work the masks out anew for every score.
def window_masks(query: Tensor, missing: int) -> tuple[Tensor, Tensor]:
    """The lower triangle; and for each block, minus infinity at keys from before the text."""
    _, blocks, window, _ = query.shape
    is_own = query.new_ones(window, window).tril()
    hidden = query.new_zeros(blocks, window, window)
    hidden[0, :, :missing].masked_fill_(is_own[:, :missing] == 0, -torch.inf)
    return is_own, hidden
