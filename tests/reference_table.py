"""The n-gram table one token at a time, by searching the text. It shares only the weights."""

from math import log, log1p

import torch
from torch import cat, stack, tensor

from lpcsm.model import passages


def mixed_logits(model, tokens, hiddens, logits):
    """`hiddens` and `logits` are the network's, one for each of `tokens`."""
    table, text, anchors, mixed = model.table, tokens.tolist(), [], []
    for t, (hidden, own) in enumerate(zip(hiddens, logits, strict=True)):
        read, own = text[: t + 1], own.log_softmax(0)
        found = occurrences(table.settings, read)
        candidates = [
            (read[end + 1], score + slope * own[read[end + 1]].detach())
            for (end, length), (score, slope) in zip(
                found, scores(table.scorer, hidden, match_features(found, read)), strict=True
            )
            if length
        ]
        if table.reader:
            anchors += new_anchors(table, hidden, read)
            candidates += passage_candidates(model, hidden, anchors, read)
        shares = stack([own.new_zeros(()), *(score for _, score in candidates)]).softmax(0)
        chosen = tensor([token for token, _ in candidates], dtype=torch.long)
        mixed.append((shares[0] * own.exp()).index_add(0, chosen, shares[1:]).log())
    return stack(mixed)


def agreement(text, first, second, most):
    """How many tokens agree, going back from two positions."""
    count = 0
    while count < min(most, first + 1) and text[first - count] == text[second - count]:
        count += 1
    return count


def occurrences(settings, text):
    """For each order, its latest few as (end, length of the match); (-1, 0) fills the rest."""
    now, found = len(text) - 1, []
    earlier = [(end, agreement(text, end, now, 16)) for end in reversed(range(now))]
    for order in settings.orders:
        matches = [(end, n) for end, n in earlier if n >= order and now - end <= settings.horizon]
        found += (matches + [(-1, 0)] * settings.depth)[: settings.depth]
    return found


def scores(scorer, hidden, features):
    features = tensor(features, dtype=torch.float64)
    active = (features @ scorer.features.T + scorer.query @ hidden + scorer.slots).relu()
    return active @ scorer.output.T + scorer.bias


def match_features(found, text):
    lengths, rows = [length for _, length in found], []
    for end, length in found:
        support = sum(n for other, n in found if n and text[other + 1] == text[end + 1])
        distance = min(max(1, len(text) - 1 - end), 2048)
        rows.append(
            [
                *(log1p(length), log1p(max(lengths) - length), log1p(support) / 2),
                *(support / (1 + sum(lengths)), log(distance) / 4),
                sum(map(bool, lengths)) / len(lengths),
            ]
        )
    return rows


def new_anchors(table, hidden, text):
    """(Time, end, strength) of the two best matches that the last token has ended."""
    found = occurrences(table.settings, text[:-1])
    ended = {(n, end) for end, n in found if n >= 2 and text[end + 1] != text[-1]}
    best = [*sorted(ended, reverse=True), (0, -1), (0, -1)][:2]
    features = [
        [
            *(log1p(length), log1p(other_length)),
            log1p(sum(n >= length and there != end for there, n in found)),
            log1p(max(n for _, n in found)),
            *(end > other_end, length == 2),
        ]
        for (length, end), (other_length, other_end) in (best, best[::-1])
    ]
    strengths = scores(table.reader.anchor, hidden, features)[:, 0]
    return [
        (len(text) - 1, end, strength + log1p(length))
        for (length, end), strength in zip(best, strengths, strict=True)
        if length
    ]


def passage_candidates(model, hidden, anchors, text):
    reader, now = model.table.reader, len(text) - 1
    recent = [
        (strength - passages.AGE_COST * (now - time), time, end)
        for time, end, strength in anchors
        if now - time < passages.SPAN
    ]
    wanted = reader.wanted @ hidden + reader.wanted_bias
    for strength, time, end in sorted(recent, key=lambda a: -a[0].item())[: reader.passages]:
        places = range(end + 1 - passages.BEFORE, end + 1 + passages.AFTER)
        seen = [text[place] if 0 <= place <= time else None for place in places]
        for offset, salience in enumerate(saliences(model, seen)):
            if seen[offset] is not None:
                count = agreement(text, places[offset] - 1, now, min(3, offset))
                yield seen[offset], strength + salience[count] + wanted[count]


def saliences(model, seen):
    reader, embedding = model.table.reader, model.embedding.detach()
    embedding = embedding / (embedding.square().mean(1, keepdim=True) + 1e-6).sqrt()
    x = stack([0 * embedding[0] if token is None else embedding[token] for token in seen])
    x = x @ reader.embed.T + reader.place
    for layer, step in zip(reader.layers, (1, 3, 9), strict=True):
        before, after = cat([0 * x[:step], x[:-step]]), cat([x[step:], 0 * x[:step]])
        x = x + (cat([before, x, after], 1) @ layer.weight.T).relu()
    return x @ reader.salience.T
