"""Build, change and open the index, which holds all that is known of a corpus.

Beside the facts themselves, an index has three tables: E (which facts mention which concepts), S
(which fact may follow which) and D (a vector for each fact). It also has a vector for each concept,
and the postings for BM25. See docs/model.md and docs/storage.md.
"""
