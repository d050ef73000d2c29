"""A new model made of `drfact.layers`, and trained with `model.fit`, on TensorFlow or JAX.

python examples/new_model.py indices/demo indices/demo-questions.jsonl
"""

import sys
from typing import Any

import keras
import numpy as np

from drfact import layers
from drfact.index.index import Index
from drfact.training.data import load_examples


class SharedHops(keras.Model):
    """Follows two links with one and the same layer, where the presets have a layer for each."""

    def __init__(self, index: layers.FactIndex) -> None:
        super().__init__()
        self.index, width = index, index.width
        self.query = layers.Query(width)
        self.first = layers.FirstFacts(width, dense_facts=32, lexical_facts=16)
        self.follow = layers.FactFollow(width, sources=4, followers=16, beam=8)
        self.read_out = layers.ReadOut(width, pairs=256, concepts=128)
        self.built = True

    def call(self, inputs: dict[str, Any], training: bool = False) -> dict[str, Any]:
        question = self.query(inputs)
        beams = [self.first(question, index=self.index)]
        for _ in range(2):
            beams.append(self.follow(question, beams[-1], index=self.index, training=training))
        return self.read_out(question, beams, index=self.index) | {"beams": beams}

    def compute_loss(self, x: Any, y: Any, y_pred: Any, *_: Any, **__: Any) -> Any:
        return layers.cross_entropy(y_pred["scores"], y_pred["concepts"], y)


# Encode the questions once. Each one's right concepts are a row of ids, padded with -1.
corpus = Index(sys.argv[1])
examples, _ = load_examples(corpus, [sys.argv[2]], exclude=[], validation=0)
questions = layers.encode_questions(corpus, [example.text for example in examples])
right = keras.utils.pad_sequences([example.concepts for example in examples], value=-1)

model = SharedHops(layers.FactIndex.from_folder(corpus))
model.compile(optimizer=keras.optimizers.Adam(0.003))
model.fit(questions, right, batch_size=32, epochs=10, verbose=2)

# Show the three heaviest chains of each hop for the last question, and then its answer.
found = model.predict({name: array[-1:] for name, array in questions.items()}, verbose=0)
print(examples[-1].text)
for hop, beam in enumerate(found["beams"], 1):
    print(f"Hop {hop}")
    for place in np.argsort(-beam["log_weights"][0])[:3]:
        chain = [corpus.facts.texts[fact] for fact in beam["chains"][0, place, ::-1] if fact >= 0]
        print(f"  {np.exp(beam['log_weights'][0, place]):.3f}", " -> ".join(chain))
print("Answer:", corpus.mentions.names[found["concepts"][0, found["ranking"][0, 0]]])
