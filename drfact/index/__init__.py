"""The index: facts, E, S, D, concept vectors and BM25 postings, and the stages that build them."""
