"""Learn the vocabulary from the training side of the general and mathematics corpora.

An existing tokenizer that `params.yaml` names is copied instead.
"""

from itertools import chain

from lpcsm.config.data import TokenizerConfig
from lpcsm.data.documents import read_documents
from lpcsm.data.vocabulary import sample_passages, train_tokenizer
from lpcsm.files import read_json, write_whole
from lpcsm.hf.named_tokenizer import open_tokenizer
from lpcsm.layout import TOKENIZER, corpus_folder
from lpcsm.usage import metered
from pipeline.stage import Stage


@metered("text")
def run(stage: Stage) -> None:
    if isinstance(name := stage.params["tokenizer"], str):
        write_whole(TOKENIZER, open_tokenizer(name).stored)
        return
    config = stage.param("tokenizer", TokenizerConfig)
    folders = [corpus_folder("general"), corpus_folder("math")]
    available = sum(read_json(folder / "about.json")["train_bytes"] for folder in folders)
    documents = chain.from_iterable(read_documents(folder, "train") for folder in folders)
    passages = sample_passages(documents, min(1, config.sample_megabytes * 1e6 / available))
    write_whole(TOKENIZER, train_tokenizer(passages, config.vocabulary).stored)
