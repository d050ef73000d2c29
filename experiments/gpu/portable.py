"""Rewrite source for Python 3.12, which is what machines with a GPU often come with."""

import ast

PYTHON = 3, 12

# `drfact.common.settings.check` compares values with these types, so they must stay types.
_KEPT = {"bool", "int", "float", "str"}


def portable(source: str) -> str:
    """Quote the annotations, which Python 3.14 evaluates only on demand, and respell the rest.

    Raises:
        SyntaxError: the source uses syntax that has no older spelling.
    """
    tree = ast.parse(source)
    for node in ast.walk(tree):
        for field in ("annotation", "returns"):
            annotation = getattr(node, field, None)
            if annotation and (text := ast.unparse(annotation)) not in _KEPT:
                setattr(node, field, ast.Constant(text))
    ast.parse(rewritten := ast.unparse(tree), feature_version=PYTHON)
    return rewritten + "\n"
