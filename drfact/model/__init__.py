"""The Keras stages, and the driver that runs them over an index.

Axes are named alike throughout: batch, terms (of the question), facts (a beam or its candidates),
sources, followers, pairs (of a fact and a concept), concepts, and width (of the encoder).
Ids are padded with -1. Masks are float32 and 0 at padding, where log-weights are `ABSENT`.
"""

ABSENT = -1e4
