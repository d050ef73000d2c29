"""The DrKIT baseline (Dhingra et al., 2020). Its equations are in `drfact.model.drkit`."""

from typing import Any

from drfact.engine import Engine
from drfact.errors import DrFactError
from drfact.index.index import Index


def require_mention_vectors(index: Index) -> None:
    """Refuse an index that was built without what DrKIT searches."""
    if index.mention_vectors is None:
        raise DrFactError(
            f"DrKIT needs a vector for each mention, and {index.stored.folder} has none. "
            "Rerun its `drfact index` with --mention-vectors."
        )


class DrKITBaseline(Engine):
    """It takes the arguments of `Engine`, and an index that has mention vectors."""

    method = "drkit"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        require_mention_vectors(self.index)
