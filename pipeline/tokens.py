"""Encode each side of a corpus into token files."""

from typing import get_args

import numpy as np

from lpcsm.data.documents import Side, read_documents
from lpcsm.data.token_files import write_tokens
from lpcsm.data.tokenizer_kinds import read_tokenizer
from lpcsm.files import read_json, write_json
from lpcsm.layout import TOKENIZER, corpus_folder, tokens_folder
from lpcsm.usage import metered
from pipeline.stage import Stage


@metered("text")
def run(stage: Stage) -> None:
    source, folder = corpus_folder(stage.item["corpus"]), tokens_folder(stage.item["corpus"])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = read_tokenizer(TOKENIZER.read_bytes())
    counts = {
        side: write_tokens(read_documents(source, side), tokenizer, folder / f"{side}.bin")
        for side in get_args(Side)
    }
    np.save(folder / "counts.npy", counts["train"])
    sizes = {f"{side}_tokens": int(each.sum()) for side, each in counts.items()}
    write_json(folder / "about.json", read_json(source / "about.json") | sizes)
