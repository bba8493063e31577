import random

import numpy as np
import pytest
from samples import prose

from lpcsm.data.batches import TextBatches, spread_rows
from lpcsm.data.token_files import TOKEN, write_tokens
from lpcsm.data.tokenizer import END
from lpcsm.data.vocabulary import sample_passages, train_tokenizer
from lpcsm.errors import InputError

AWKWARD = [
    *" \t\n\r\0x²▁▅\ufeff\ufffd\u00a0é😀字",
    "e\u0301",
    "   ",
    "</s>",
    "<unk>",
    "<0x41>",
    "the",
]


def awkward_texts(count):
    draw = random.Random(0)

    def piece():
        return draw.choice(
            [*AWKWARD, chr(draw.randrange(0xD800)), chr(draw.randrange(0xE000, 0x110000))]
        )

    return ["".join(piece() for _ in range(draw.randrange(12))) for _ in range(count)]


def test_any_text_comes_back_exactly(tokenizer):
    texts = awkward_texts(2000) + prose()
    encoded = tokenizer.encode_many(texts)
    for text, ids in zip(texts, encoded, strict=True):
        assert ids == tokenizer.encode(text)
        assert tokenizer.decode(ids) == text
        assert tokenizer.byte_lengths[ids].sum() == len(text.encode())
        assert END not in ids


def test_a_tokenizer_trained_on_awkward_text_gives_it_back_too():
    texts = awkward_texts(300)
    tokenizer = train_tokenizer(sample_passages(texts + prose(), 1), 1200)
    assert [tokenizer.decode(tokenizer.encode(text)) for text in texts] == texts


def test_long_documents_are_learned_from_and_training_repeats(tokenizer):
    document = "".join(prose()) + "😀" * 5000
    passages = list(sample_passages([document], 1))
    assert "".join(passages) == document
    assert max(len(passage.encode()) for passage in passages) <= 4192
    assert train_tokenizer(sample_passages(prose(), 1), 400).stored == tokenizer.stored


@pytest.mark.parametrize("vocabulary", [320, 1024])
def test_more_characters_than_tokens_fall_back_to_bytes(vocabulary):
    draw, alphabet = random.Random(1), [chr(0x5000 + n) for n in range(2500)]
    words = ["".join(draw.choices(alphabet, k=2)) for _ in range(3000)]
    texts = [
        "".join(draw.choices(words, [1 / (n + 1) for n in range(3000)], k=400)) for _ in range(99)
    ]
    tokenizer = train_tokenizer(sample_passages(texts, 1), vocabulary)
    assert len(tokenizer) == vocabulary
    assert len(tokenizer.encode(words[0])) == 1
    assert [tokenizer.decode(ids) for ids in tokenizer.encode_many(texts)] == texts


def test_too_large_a_vocabulary_is_refused_by_name():
    with pytest.raises(InputError, match=r"tokenizer\.vocabulary.*too high"):
        train_tokenizer(["too little text"], 5000)


def test_a_token_file_holds_each_document_and_its_end(tokenizer, tmp_path):
    counts = write_tokens(prose(), tokenizer, tmp_path / "tokens")
    tokens = np.fromfile(tmp_path / "tokens", TOKEN)
    documents = np.split(tokens, np.flatnonzero(tokens == END) + 1)
    assert [tokenizer.decode(ids) for ids in documents] == [*prose(), ""]
    assert (counts == np.bincount(tokens, minlength=len(tokenizer))).all()


def test_batches_follow_from_seed_and_step_and_repeat_nothing_within_a_pass():
    def batches(seed):
        return TextBatches(np.arange(97), rows=3, length=8, seed=[seed])

    in_order = [batches(0)(step).tokens for step in range(8)]
    backwards = batches(0)
    assert all((backwards(step).tokens == in_order[step]).all() for step in reversed(range(8)))
    for one_pass in (in_order[:4], in_order[4:]):
        assert sorted(np.concatenate(one_pass)[:, 1:].flat) == list(range(1, 97))
    assert (batches(1)(0).tokens != in_order[0]).any()


def test_held_out_rows_span_the_text():
    assert spread_rows(np.arange(801), 8, 32)[:, 0].tolist() == [0, 200, 400, 600]
    assert len(spread_rows(np.arange(801), 8, 10**6)) == 100
