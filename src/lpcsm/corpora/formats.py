"""Which files hold text, by their names."""

from pathlib import PurePosixPath
from typing import NamedTuple

COMPRESSIONS = {
    ".gz": "gzip",
    ".bz2": "bz2",
    ".xz": "xz",
    ".lzma": "lzma",
    ".zst": "zstd",
    ".zstd": "zstd",
}
SUFFIXES = {
    "text": (
        "",
        ".txt",
        ".text",
        ".md",
        ".markdown",
        ".rst",
        ".tex",
        ".org",
        ".adoc",
        ".log",
        ".raw",
        ".tokens",
    ),
    "jsonl": (".jsonl", ".ndjson"),
    "json": (".json",),
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".feather"),
}
READABLE = ".txt, .md, .jsonl, .json, .csv, .tsv, .parquet or .arrow"


class File(NamedTuple):
    location: str
    size: int
    member: str = ""  # Its name inside the ZIP archive at `location`.

    def __str__(self) -> str:
        return f"{self.location}/{self.member}" if self.member else self.location

    @property
    def is_local(self) -> bool:
        return not self.location.startswith("hf://")

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(PurePosixPath(str(self)).suffix.lower())

    @property
    def suffix(self) -> str:
        """Less that of its compression."""
        path = PurePosixPath(str(self).lower())
        return (path.with_suffix("") if self.compression else path).suffix

    @property
    def format(self) -> str | None:
        return next((name for name, suffixes in SUFFIXES.items() if self.suffix in suffixes), None)
