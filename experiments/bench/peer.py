"""The peer: sentence-transformers and FAISS HNSW, with one hop. As a script, it answers once."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import faiss
import numpy as np
from sentence_transformers import SentenceTransformer

TOP = 10
LINKS = 32

Encode = Callable[[list[str]], np.ndarray]


def load_encoder(folder: Path | str) -> SentenceTransformer:
    return SentenceTransformer(str(folder), device="cpu", local_files_only=True)


class Retriever:
    def __init__(self, encode: Encode, graph: faiss.Index, texts: Sequence[str]) -> None:
        self.encode, self.graph, self.texts = encode, graph, texts

    def __call__(self, questions: list[str]) -> list[list[str]]:
        _, found = self.graph.search(self.encode(questions), TOP)
        return [[self.texts[row] for row in rows] for rows in found.tolist()]


def answer_once(encoder: str, graph: str, texts: str, question: str) -> None:
    stored = json.loads(Path(texts).read_bytes())
    print(Retriever(load_encoder(encoder).encode, faiss.read_index(graph), stored)([question]))


if __name__ == "__main__":
    answer_once(*sys.argv[1:])
