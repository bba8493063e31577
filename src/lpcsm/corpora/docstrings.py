"""The docstrings of the installed SymPy, as mathematical text that needs no download."""

import ast
from collections.abc import Iterator

from lpcsm.corpora.sources import package_folder


def sympy_docstrings() -> Iterator[str]:
    """A document a module: its docstrings, in order. No module is imported."""
    documented = (ast.Module, ast.ClassDef, ast.FunctionDef)
    for path in sorted(package_folder("sympy").rglob("*.py")):
        if path.parent.name == "tests":
            continue
        pending: list[ast.AST] = [ast.parse(path.read_bytes())]
        docstrings = []
        while pending:
            node = pending.pop()
            if isinstance(node, documented):
                docstrings.append(ast.get_docstring(node))
                pending += reversed(node.body)
        yield "\n\n".join(filter(None, docstrings))
