"""The code that a stage uses, found from its imports and hashed by what it does.

Comments, docstrings and formatting are no part of a hash.
"""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from lpcsm.files import read_json, write_json
from lpcsm.layout import SCRATCH
from lpcsm.plugins import PACKAGE

MEMO = SCRATCH / "code.hashes"  # Parsing every file takes longer than a study with nothing to do.
# These watch, guard or find a stage's work, and compute no part of any result.
WITHOUT_EFFECT = (
    "lpcsm/code_hashes.py",
    "lpcsm/origin.py",
    "lpcsm/processes.py",
    "lpcsm/tracking/",
    "lpcsm/usage.py",
    "pipeline/manifests.py",
    "pipeline/scratch.py",
)

Hashes = dict[str, str]


class CodeHasher:
    """Files are named from the root of their package, wherever lpcsm is installed."""

    def __init__(self) -> None:
        self._roots = (PACKAGE.parent, Path.cwd())
        self._memo = read_json(MEMO) if MEMO.exists() else {}
        self._used: dict[str, tuple[str, list[str]]] = {}
        self._scanned: dict[tuple[Path, str], tuple[str, list[Path]]] = {}

    def closure(self, files: Iterable[Path], without: dict[Path, str] | None = None) -> Hashes:
        """Of `files` and all that they import. `without` names a function to skip in a file."""
        hashes, pending = {}, [file.absolute() for file in files]
        while pending:
            file = pending.pop()
            if (name := self._name(file)) not in hashes and not name.startswith(WITHOUT_EFFECT):
                hashes[name], imported = self._scan(file, (without or {}).get(file, ""))
                pending += imported
        return dict(sorted(hashes.items()))

    def loaded_beyond(self, hashes: Hashes) -> list[str]:
        """Files of the library and the study that this process has imported and `hashes` lacks."""
        modules = list(sys.modules.items())
        files = {
            name: vars(module).get("__file__")
            for name, module in modules
            if hasattr(module, "__dict__")
        }
        ours = [
            Path(file)
            for name, file in files.items()
            if file
            and (
                name.startswith(("lpcsm_mixers_", "lpcsm_tasks_"))
                or Path(file) == self._file_of(name)
            )
        ]
        names = map(self._name, ours)
        return [n for n in names if n not in hashes and not n.startswith(WITHOUT_EFFECT)]

    def save_memo(self) -> None:
        if self._used.keys() != self._memo.keys():
            write_json(MEMO, self._used)

    def _name(self, file: Path) -> str:
        return file.relative_to(self._roots[not file.is_relative_to(PACKAGE)]).as_posix()

    def _file_of(self, module: str) -> Path | None:
        path = self._roots[module.partition(".")[0] != "lpcsm"] / module.replace(".", "/")
        return next((p for p in (Path(f"{path}.py"), path / "__init__.py") if p.is_file()), None)

    def _scan(self, file: Path, without: str) -> tuple[str, list[Path]]:
        if (file, without) not in self._scanned:
            name, source = self._name(file), file.read_bytes()
            key = hashlib.sha256(f"{name} {without} ".encode() + source).hexdigest()
            digest, modules = self._used[key] = self._memo.get(key) or _parse(source, name, without)
            imported = {found for module in modules if (found := self._file_of(module))}
            self._scanned[file, without] = digest, list(imported)
        return self._scanned[file, without]


def _parse(source: bytes, name: str, without: str) -> tuple[str, list[str]]:
    """The hash of a file, and every module that it may import, with the packages above them."""
    tree, package = ast.parse(source, name), name.split("/")[:-1]
    tree.body = [n for n in tree.body if not (isinstance(n, ast.FunctionDef) and n.name == without)]
    modules = {".".join(package), *_imports(tree, package)}
    if package == ["lpcsm", "ops"]:  # An operation's kernel is imported by its name.
        modules.add(f"lpcsm.ops.kernels.{Path(name).stem}")
    parts = [module.split(".") for module in modules if module]
    above = {".".join(each[: n + 1]) for each in parts for n in range(len(each))}
    return hashlib.sha256(repr(_essence(tree)).encode()).hexdigest()[:16], sorted(above)


def _imports(node: ast.AST, package: list[str]) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        above = package[: len(package) + 1 - node.level] if node.level else []
        module = ".".join([*above, *filter(None, [node.module])])
        yield from (f"{module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, package)


def _essence(node: object) -> object:
    """Empty fields are left out, as each version of Python has a few more of them."""
    if isinstance(node, list):
        return [_essence(child) for child in node if not _is_prose(child)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = ((name, _essence(value)) for name, value in ast.iter_fields(node))
        return type(node).__name__, [(name, x) for name, x in fields if x is not None and x != []]
    return node


def _is_prose(node: object) -> bool:
    return isinstance(node, ast.Pass) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    )
