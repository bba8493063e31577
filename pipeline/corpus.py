"""Stream a corpus from its source, up to its budget."""

from typing import get_args

from lpcsm.config.data import Corpus, Split
from lpcsm.corpora.changes import describe
from lpcsm.corpora.corpus import write_corpus
from lpcsm.data.documents import Side
from lpcsm.errors import InputError
from lpcsm.files import read_json, write_json
from lpcsm.layout import corpus_folder, hashes_file, passed_over_file, source_file
from lpcsm.usage import metered
from pipeline.stage import Stage


@metered("text")
def run(stage: Stage) -> None:
    name = stage.item["corpus"]
    corpus, split = stage.param(f"data.{name}", Corpus), stage.param("data.split", Split)
    folder = corpus_folder(name)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        about = write_corpus(corpus, split, folder)
        if describe(corpus, hashes_file(name)) != read_json(source_file(name)):
            raise InputError("its files changed since this `dvc repro` began; run it again")
    except InputError as error:
        raise InputError(f"data.{name}: {error}") from None
    kept = {key: x for key, x in about.items() if key.startswith(("source", *get_args(Side)))}
    write_json(folder / "about.json", {"name": name} | kept)
    write_json(passed_over_file(name), about)
    print(
        f"{name}: {about['train_bytes'] / 1e6:.1f} MB to train on, from {about['files_read']:,} "
        f"files of {corpus.source}. Passed over: {about['files_left_out']:,} files left out, "
        f"{about['files_not_drawn']:,} not drawn, {about['short_documents']:,} short documents "
        f"and {about['repeated_documents']:,} repeats"
    )
