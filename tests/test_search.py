import numpy as np
from rank_bm25 import BM25Okapi
from scipy import sparse

from drfact.index import bm25, search
from drfact.index.arrays import Ragged
from drfact.index.codes import Vectors, codes_of


def test_bm25_matches_rank_bm25(indices):
    index = indices["paper"]
    split = index.mentions.lexicon.split
    facts = [index.facts.texts[row] for row in range(len(index.facts))]
    documents = [[word.lemma for word in split(text) if word.content] for text in facts]
    peer = BM25Okapi(documents, k1=bm25.K1, b=bm25.B)
    # Lucene adds 1 inside the logarithm, and leaves out the constant factor k1 + 1.
    peer.idf = {term: np.log1p(np.exp(idf)) / (bm25.K1 + 1) for term, idf in peer.idf.items()}
    expected = peer.get_scores(["water", "otter", "eat"])
    terms = index.mentions.content_terms("Which water do otters eat in?")[None]
    for k in (5, 1000):
        (ids,), (scores,) = index.bm25.search(terms, k)
        found = min(k, np.count_nonzero(expected))
        np.testing.assert_allclose(scores[:found], np.sort(expected)[::-1][:found], rtol=1e-5)
        np.testing.assert_allclose(scores[:found], expected[ids[:found]], rtol=1e-5)
        assert (ids[found:] == -1).all()


def searched(folder, vectors, queries, k):
    table = Vectors(codes_of(vectors))
    search.write_search(folder, table)
    exact = np.argsort(-queries @ table[:].T, axis=1)
    return search.Search(folder)(queries, k), exact


def test_a_small_corpus_is_searched_exactly_and_padded(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(30, 16)).astype(np.float16)
    found, exact = searched(tmp_path, vectors, vectors[:3].astype(np.float32), 40)
    assert (found[:, :30] == exact).all()
    assert (found[:, 30:] == -1).all()


def test_a_large_corpus_is_searched_approximately_with_high_recall(tmp_path):
    generator = np.random.default_rng(0)
    centres = generator.normal(size=(200, 32))
    vectors = centres[generator.integers(200, size=25_000)] + generator.normal(0, 0.6, (25_000, 32))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)
    assert search.recipe(*vectors.shape).startswith("IVF")
    found, exact = searched(tmp_path, vectors, vectors[:50].astype(np.float32), 100)
    assert np.mean([np.isin(e[:10], f) for f, e in zip(found, exact, strict=True)]) > 0.95


def test_bm25_is_the_same_across_its_blocks(tmp_path):
    generator, count = np.random.default_rng(0), 3 * bm25._BLOCK + 5
    table = generator.integers(1, 4, (4, count)) * (generator.random((4, count)) < 0.3)
    table = sparse.csr_array(table.astype("f"))
    Ragged(table.indices.astype("i"), table.indptr.astype(np.int64)).save(tmp_path, "postings")
    np.save(tmp_path / "weights.npy", table.data)
    (found,), _ = bm25.BM25(tmp_path, count).search(np.array([[0, 1, -1, 3]], "i"), 200)
    totals = table.toarray()[[0, 1, 3]].sum(axis=0)
    np.testing.assert_array_equal(found, np.argsort(-totals, kind="stable")[:200])


def test_vectors_as_bytes_keep_their_direction():
    rows = np.random.default_rng(0).normal(size=(50, 384)) * np.geomspace(1e-3, 1e3, 50)[:, None]
    vectors = Vectors(codes_of(rows))
    assert (vectors[:] * rows / np.linalg.norm(rows, axis=1)[:, None]).sum(axis=1).min() > 0.9999
    np.testing.assert_array_equal(vectors[np.array([[3, -1]])], [[vectors[3], np.zeros(384)]])
