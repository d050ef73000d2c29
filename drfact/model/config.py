"""The methods that can answer or be trained, and the settings of the trained baselines."""

from drfact.layers.config import ModelConfig

BASELINES = {
    "drkit": ModelConfig("drkit", hops=2, sources=256, beam=2048, pairs=4096, concepts=2048),
    "no-facts": ModelConfig("no-facts", hops=1, temperature=0.1),
    "reranker": ModelConfig("reranker", hops=1),
}
METHODS = ("drfact", "bm25", "dpr", "drkit", "frequency", "no-facts")
TRAINED_METHODS = ("drfact", "reader", "drkit", "frequency", "no-facts", "reranker")
