"""What a user would assemble: sentence-transformers, FAISS, and a reader of five passages."""

from pathlib import Path

import faiss
import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from drfact.text.lines import read_records

ENCODER, READER = "sentence-transformers/all-MiniLM-L6-v2", "deepset/roberta-base-squad2"
PASSAGES = 5
WINDOW, STRIDE = 384, 128  # In tokens, as the model was trained.
MOST_TOKENS = 50


class Peer:
    """Its search is exact. The passages' vectors are kept in the file `vectors`."""

    def __init__(self, corpus: Path, vectors: Path) -> None:
        records = (record for _, record in read_records(corpus))
        self.texts = [
            f"{r['title']}: {r['text']}" if r.get("title") else r["text"] for r in records
        ]
        self.encoder = SentenceTransformer(ENCODER, device="cpu")
        if not vectors.exists():
            np.save(vectors, self.encoder.encode(self.texts))
        table = np.load(vectors)
        self.index = faiss.IndexFlatIP(table.shape[1])
        self.index.add(table)
        self.tokenizer = AutoTokenizer.from_pretrained(READER)
        self.model = AutoModelForQuestionAnswering.from_pretrained(READER).eval()

    def __call__(self, question: str) -> str:
        """The span with the highest sum of logits in any passage. It always answers."""
        _, (rows,) = self.index.search(self.encoder.encode([question]), PASSAGES)
        return max(span for row in rows for span in self._spans(question, self.texts[row]))[1]

    @torch.inference_mode()
    def _spans(self, question: str, text: str) -> list[tuple[float, str]]:
        """The best of each window. On a CPU, one at a time is quicker than a padded batch."""
        windows = self.tokenizer(
            *(question, text),
            truncation="only_second",
            max_length=WINDOW,
            stride=STRIDE,
            return_overflowing_tokens=True,
        )
        spans = []
        for window in windows.encodings:
            found = self.model(input_ids=torch.tensor([window.ids]))
            inside = np.flatnonzero(np.array(window.sequence_ids) == 1)
            scores = (found.start_logits[0, inside, None] + found.end_logits[0, inside]).numpy()
            lengths = inside - inside[:, None]
            scores[(lengths < 0) | (lengths >= MOST_TOKENS)] = -np.inf
            first, last = inside[list(np.unravel_index(scores.argmax(), scores.shape))]
            spans.append((scores.max(), text[window.offsets[first][0] : window.offsets[last][1]]))
        return spans
