"""What a release stored must open in every later one. Add files to `released/`; never redo them."""

import pytest
from safetensors.torch import load_file
from samples import RELEASED
from torch.testing import assert_close

import lpcsm
from lpcsm.model.checkpoint import FORMAT

TEXT = "We hold these truths: x² ≥ 0,\n\tand 1776 is past."


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("format-*.safetensors")), ids=lambda p: p.stem
)
def test_a_released_checkpoint_gives_the_same_logits(path):
    model, expected = lpcsm.load(path).double(), load_file(path.with_suffix(".logits"))
    assert model.tokenizer.encode(TEXT) == expected["tokens"][0].tolist()
    logits = model(expected["tokens"]).logits[..., ::16]
    assert_close(logits, expected["logits"], rtol=0, atol=1e-9)


def test_this_format_has_its_checkpoints():
    assert list(RELEASED.glob(f"format-{FORMAT}-*.safetensors"))
