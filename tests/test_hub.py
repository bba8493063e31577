"""The real Hub code, against a loopback server with the layouts of Dolma 3 and OpenWebMath."""

import io
import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hub_server import COMMIT, REPO, serve
from samples import PAPER

from lpcsm.data.documents import read_documents

# The clients read HF_ENDPOINT when imported, so each draw is a process of its own. Their pauses
# between tries would add up to half a minute, and are cut short.
DRAW = """
import sys, time
time.sleep = lambda seconds, sleep=time.sleep: sleep(seconds / 100)
from pathlib import Path
from lpcsm.config.data import Corpus, Split
from lpcsm.corpora.corpus import write_corpus
from lpcsm.errors import exit_with_message
with exit_with_message():
    write_corpus(Corpus(source=sys.argv[1], megabytes=0.02), Split(), Path())
"""


def texts(topic):
    return [f"{topic} {number:04} {'word ' * 18}" for number in range(300)]


def shard(topic, **extra):
    lines = [json.dumps({"text": text, **extra}) for text in ["[REMOVED]", *texts(topic)]]
    return zstandard.compress("\n".join(lines).encode())


def table(topic):
    pq.write_table(pa.table({"url": ["u"] * 300, "text": texts(topic)}), file := io.BytesIO())
    return file.getvalue()


DOLMA = {
    "README.md": b"About this data set, at more length than the shortest document.",
    "data/common_crawl-adult_content-0001/a.jsonl.zst": shard("adult"),
    "data/common_crawl-art-0001/a.jsonl.zst": shard("art", metadata={"a": 1}),
    "data/common_crawl-art-0001/b.jsonl.zst3385": b"stray",
    "data/stack_edu-code-0002/a.jsonl.zst": shard("code", metadata="other schema"),
    "data/wiki-all-0003/a.jsonl.zst": shard("wiki"),
}
OPEN_WEB_MATH = {f"data/train-{n}.parquet": table(f"math{n}") for n in range(2)}


def draw(url, folder, like=PAPER.data.general):
    """Draw with the glob that the paper preset uses."""
    source = f"hf://datasets/{REPO}@{COMMIT}/{like.source.split('/', 5)[5]}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": url, "HF_HOME": str(folder / "cache")}
    command = [sys.executable, "-c", DRAW, source]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def topics(folder):
    return {text.split()[0] for text in read_documents(folder, "train")}


def test_dolma_is_drawn_from_every_topic_but_the_excluded(tmp_path):
    with serve(DOLMA) as hub:
        done = draw(hub.url, tmp_path)
    assert done.returncode == 0, done.stderr
    assert topics(tmp_path) == {"art", "code", "wiki"}
    assert not [path for path in hub.requests if "resolve" in path and "adult" in path]


def test_parquet_streams_are_left_early_without_hanging(tmp_path):
    with serve(OPEN_WEB_MATH) as hub:
        done = draw(hub.url, tmp_path, PAPER.data.math)
    assert done.returncode == 0, done.stderr
    assert topics(tmp_path) == {"math0", "math1"}


@pytest.mark.parametrize(
    ("where", "fault"),
    [("/tree/", 429), ("/revision/", 429), ("/resolve/", 429), ("/resolve/", "cut")],
)
def test_a_passing_fault_is_ridden_out(tmp_path, where, fault):
    faults = [fault]

    def once(method, path):
        return faults.pop() if faults and method == "GET" and where in path else None

    with serve(DOLMA, once) as hub:
        done = draw(hub.url, tmp_path)
    assert done.returncode == 0, done.stderr
    assert not faults
    assert topics(tmp_path) == {"art", "code", "wiki"}


@pytest.mark.parametrize(("status", "advice"), [(401, "HF_TOKEN"), (404, "name and commit")])
def test_a_refusal_is_explained(tmp_path, status, advice):
    with serve(DOLMA, lambda *_: status) as hub:
        done = draw(hub.url, tmp_path)
    assert done.returncode == 1
    assert advice in done.stderr
    assert "Traceback" not in done.stderr


def test_a_hub_out_of_reach_is_explained(tmp_path):
    with serve(DOLMA) as hub:
        pass
    done = draw(hub.url, tmp_path)
    assert done.returncode == 1
    assert "cannot be reached" in done.stderr
    assert "Traceback" not in done.stderr
