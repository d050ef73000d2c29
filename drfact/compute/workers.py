"""Who does the shards of a build's stages."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from drfact.common.progress import progress
from drfact.compute.cores import streamed

SHARD = 16_384


class Workers:
    """This machine. A stage gives the same result whichever workers run it."""

    def map[Shared, Shard, Result](
        self,
        work: Callable[[Shared, Shard], Result],
        shared: Shared,
        shards: Iterable[Shard],
        *,
        threads: bool = False,
    ) -> Iterator[Result]:
        """`work(shared, shard)` for each shard, in order.

        `work` is a module's function, and changes nothing. `threads` says that it releases the
        interpreter's lock, and does not use several cores by itself.
        """
        return (streamed if threads else map)(partial(work, shared), shards)

    def over_facts[Shared, Result](
        self,
        name: str,
        work: Callable[[Shared, list[Any]], Result],
        shared: Shared,
        *columns: Sequence[Any],
    ) -> Iterator[Result]:
        """`map` over slices of columns that have a value for each fact, with a progress bar."""
        count = len(columns[0])
        firsts = range(0, count or 1, SHARD)
        shards = ([column[first : first + SHARD] for column in columns] for first in firsts)
        with progress(None, name, "facts", total=count) as bar:
            for result in self.map(work, shared, shards):
                bar.update(min(SHARD, count - bar.n))
                yield result


HERE = Workers()
