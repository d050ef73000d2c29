"""How much work a GPU is given at once, and when D is too large for the exact product."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from drfact.encoding.tokens import rounded_up
from drfact.index.host import Host
from drfact.index.index import Index
from drfact.layers.config import ModelConfig

LARGEST_BATCH = 1024
SCORES = 2**30  # The most numbers in any one tensor of a batch, such as each fact's score.
EXACT_UP_TO = SCORES // 32  # Beyond so many facts, too few questions would fit in a batch.


def device_host(view: Index, added_links: np.ndarray) -> Host:
    """Make the host for a computation on a GPU. It has no work unless D is too large."""
    if len(view.facts) <= EXACT_UP_TO:
        return Host(view, added_links, (), may_pause=False)
    return Host(view.with_gpu_search(), added_links, ("facts", "words"), may_pause=False)


def batch_size(
    config: ModelConfig, tables: Mapping[str, Any], longest: Mapping[str, int], questions: int
) -> int:
    """Choose how many questions go through at once. It is a power of two.

    Args:
        config: the model's sizes.
        tables: the index's arrays.
        longest: the length to which rows of its ragged tables are padded.
        questions: how many there are in all.
    """
    facts, width = tables["fact_vectors"].shape
    rows = tables["mention_vectors"].shape[0] if config.preset == "drkit" else facts
    chains = config.dense_facts + config.lexical_facts + config.hops * config.beam
    if config.preset == "default":
        chains = max(chains, config.sources * config.followers)
    row = max(width, *longest.values(), 0 if config.preset == "default" else config.beam)
    # Several tensors of the padded rows are alive at once.
    each = max(rows * (facts <= EXACT_UP_TO), tables["concept_vectors"].shape[0], 4 * chains * row)
    most = min(LARGEST_BATCH, max(1, SCORES // each))
    return min(1 << (most.bit_length() - 1), rounded_up(questions, 1))
