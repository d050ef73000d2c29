"""Run the stages of an index build in shards, which are slices of the work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from drfact.common.progress import progress
from drfact.compute.cores import parallel_map

SHARD = 16_384  # Facts in a shard.


class Workers:
    """Runs the shards of a build's stages locally.

    A subclass may run them elsewhere, such as on a cluster. A stage gives the same result whichever
    workers run it.
    """

    def map[Shared, Shard, Result](
        self,
        work: Callable[[Shared, Shard], Result],
        shared: Shared,
        shards: Iterable[Shard],
        *,
        threads: bool = False,
    ) -> Iterator[Result]:
        """Yield `work(shared, shard)` for each shard, in order.

        Args:
            work: a module-level function without side effects, so that it can run on a cluster.
            shared: the data that every shard needs.
            shards: the slices of the work.
            threads: run the shards in threads. Set it if `work` releases the interpreter's lock and
                does not use several cores by itself.
        """
        return (parallel_map if threads else map)(partial(work, shared), shards)

    def over_facts[Shared, Result](
        self,
        name: str,
        work: Callable[[Shared, list[Any]], Result],
        shared: Shared,
        *columns: Sequence[Any],
    ) -> Iterator[Result]:
        """Yield the result of `work` for each shard of `SHARD` facts, with a progress bar.

        Args:
            name: the progress bar's label.
            work: as in `map`. It is given `shared` and a list with a slice of each column. With no
                facts, it is called once with empty slices.
            shared: the data that every shard needs.
            *columns: sequences that each have one value for each fact.
        """
        count = len(columns[0])
        starts = range(0, count or 1, SHARD)
        shards = ([column[start : start + SHARD] for column in columns] for start in starts)
        with progress(None, name, "facts", total=count) as bar:
            for result in self.map(work, shared, shards):
                bar.update(min(SHARD, count - bar.n))
                yield result


HERE = Workers()
