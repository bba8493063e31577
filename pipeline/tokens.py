"""Encode both sides of a corpus into token files."""

import numpy as np

from lpcsm.data.documents import read_documents
from lpcsm.data.token_files import write_tokens
from lpcsm.data.tokenizer import Tokenizer
from lpcsm.files import read_json, write_json
from lpcsm.layout import TOKENIZER, corpus_folder, tokens_folder
from lpcsm.usage import metered
from pipeline.stage import Stage


@metered("text")
def run(stage: Stage) -> None:
    source, folder = corpus_folder(stage.item["corpus"]), tokens_folder(stage.item["corpus"])
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer.load(TOKENIZER)
    train = write_tokens(read_documents(source, "train"), tokenizer, folder / "train.bin")
    held_out = write_tokens(read_documents(source, "held_out"), tokenizer, folder / "held_out.bin")
    np.save(folder / "counts.npy", train)
    sizes = {"train_tokens": int(train.sum()), "held_out_tokens": int(held_out.sum())}
    write_json(folder / "about.json", read_json(source / "about.json") | sizes)
