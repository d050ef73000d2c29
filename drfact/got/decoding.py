"""Run one stage of the reasoner over a batch of prompts, to score given texts or write new ones."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from drfact.backends.onnx_runtime import Arrays
from drfact.encoding.tokens import distance_buckets, pad
from drfact.got.images import ImageEncoder
from drfact.got.pretrained import Pretrained
from drfact.got.prompts import END, Prompt

Tensor = Any

_START = 0  # The token that T5's decoder starts from, which is also its padding.


class Decoder:
    """Prepares the arrays for one stage's `Network`, and runs it to score or write text.

    Args:
        run: calls a method of `Network` as `run(name, **inputs)`, on TensorFlow or exported.
        t5: the pretrained T5, whose configuration is needed.
        graph: whether the network reads the thought graph.
        images: the image encoder, or None if the network reads no images.
    """

    def __init__(
        self, run: Callable[..., Any], t5: Pretrained, graph: bool, images: ImageEncoder | None
    ) -> None:
        self._run, self._config, self._graph, self._images = run, t5.config, graph, images

    def _buckets(self, queries: np.ndarray, keys: np.ndarray, *, both_ways: bool) -> np.ndarray:
        """Return T5's relative-position buckets, (batch, queries, keys), for token positions.

        `both_ways` is for the encoder, which has separate buckets for keys after the query.
        """
        offsets = keys[..., None, :] - queries[..., None]
        count = self._config.get("relative_attention_num_buckets", 32) // (1 + both_ways)
        reach = self._config.get("relative_attention_max_distance", 128)
        distances = np.abs(offsets) if both_ways else np.maximum(-offsets, 0)
        return (
            distance_buckets(distances, count, reach) + np.int32(count) * (offsets > 0) * both_ways
        )

    def _encoded(self, texts: Sequence[Sequence[int]], **more: Tensor) -> tuple[Tensor, np.ndarray]:
        """Return the encoder's states for some token lists, and a mask that is 0 at padding."""
        inputs = pad(texts)
        places = np.arange(inputs["tokens"].shape[1])[None]
        buckets = self._buckets(places, places, both_ways=True)
        return self._run("encode", **inputs, buckets=buckets, **more)["states"], inputs["attend"]

    def _memory(self, prompts: Sequence[Prompt], **more: Tensor) -> dict[str, Tensor]:
        """Encode prompts into the keys and values that the decoder attends to, and their mask."""
        text, attend = self._encoded([prompt.tokens for prompt in prompts], **more)
        fusion_inputs: dict[str, Tensor] = {}
        if self._graph:
            node_tokens = [
                list(chain.from_iterable(prompt.nodes)) or [_START] for prompt in prompts
            ]
            nodes, mask = self._encoded(node_tokens, **more)
            fusion_inputs |= {"node_states": nodes, **_graph_inputs(prompts, mask.shape[1])}
        if self._images:
            fusion_inputs |= _image_inputs(prompts, self._images)
        states = self._run("fuse", text=text, **fusion_inputs)["states"] if fusion_inputs else text
        return {**self._run("remember", states=states), "attend": attend}

    def score(
        self, prompts: Sequence[Prompt], texts: Sequence[Sequence[list[int]]], **more: Tensor
    ) -> tuple[Tensor, np.ndarray]:
        """Compute the log-probability of each token of some candidate texts, given their prompts.

        A prompt's texts are packed into one row and decoded together, with a mask that hides them
        from each other.

        Args:
            prompts: the batch.
            texts: for each prompt, the token ids of each of its candidate texts.
            **more: further inputs for the network, such as the `seed` for dropout.

        Returns:
            The log-probabilities, with shape (batch, tokens), and a mask with shape (batch, texts,
            tokens) that is 1 where a token belongs to a text.
        """
        memory = self._memory(prompts, **more)
        targets, tokens, places, owners = (
            pad([[x for at, text in enumerate(own) for x in part(at, text)] for own in texts])[
                "tokens"
            ]
            for part in (
                lambda _, text: text,
                lambda _, text: [_START, *text[:-1]],
                lambda _, text: range(len(text)),
                lambda at, text: [at + 1] * len(text),
            )
        )
        visible = (owners[:, :, None] == owners[:, None]) & (places[:, :, None] >= places[:, None])
        inputs = {"tokens": tokens, "targets": targets, "visible": visible.astype(np.float32)}
        buckets = self._buckets(places, places, both_ways=False)
        found = self._run("score", buckets=buckets, **memory, **inputs, **more)
        numbers = np.arange(1, max(map(len, texts)) + 1)
        return found["scores"], (owners[:, None] == numbers[:, None]).astype(np.float32)

    def write(self, prompts: Sequence[Prompt], most: int) -> list[list[int]]:
        """Generate a text for each prompt by greedy decoding, with a cache of keys and values.

        A text that has ended leaves the batch.

        Args:
            prompts: the batch.
            most: the most tokens to generate for a prompt.

        Returns:
            The token ids of each text, without the end token.
        """
        state = self._memory(prompts)
        empty = np.zeros((len(prompts), self._config["num_heads"], 0, self._config["d_kv"]), "f")
        state |= {key.replace("memory", "past"): empty for key in state if key != "attend"}
        state["tokens"] = np.full((len(prompts), 1), _START, np.int32)
        buckets = self._buckets(np.array([[most - 1]]), np.arange(most)[None], both_ways=False)
        written: list[list[int]] = [[] for _ in prompts]
        active_rows = np.arange(len(prompts))
        for step in range(most):
            state |= self._run("step", **state, buckets=buckets[:, :, most - 1 - step :])
            tokens = np.asarray(state["tokens"])[:, 0]
            if (ended := tokens == END).all():
                break
            if ended.any():
                state = {key: np.asarray(value)[~ended] for key, value in state.items()}
                active_rows, tokens = active_rows[~ended], tokens[~ended]
            for row, token in zip(active_rows.tolist(), tokens.tolist(), strict=True):
                written[row].append(token)
        return written


def _graph_inputs(prompts: Sequence[Prompt], tokens: int) -> Arrays:
    """Make the graph inputs of `Fusion.call`. `tokens` is the padded length of a list of nodes."""
    max_nodes = max(1, *(len(prompt.nodes) for prompt in prompts))
    places, mask = (
        np.zeros((len(prompts), max_nodes), np.int32),
        np.zeros((len(prompts), max_nodes), "f"),
    )
    neighbours = np.tile(np.eye(max_nodes, dtype=np.float32), (len(prompts), 1, 1))
    for row, prompt in enumerate(prompts):
        count, lengths = len(prompt.nodes), [len(node) for node in prompt.nodes]
        places[row, :count] = row * tokens + np.cumsum([0, *lengths])[:-1]
        mask[row, :count], neighbours[row, :count, :count] = 1, prompt.neighbours
    return {"places": places, "node_mask": mask, "neighbours": neighbours}


def _image_inputs(prompts: Sequence[Prompt], encode: ImageEncoder) -> Arrays:
    """Make the image inputs of `Fusion.call`. A prompt without an image is masked out."""
    images = {row: encode(p.problem.image) for row, p in enumerate(prompts) if p.problem.image}
    max_patches = max(map(len, images.values()), default=1)
    patches = np.zeros((len(prompts), max_patches, encode.width), np.float32)
    mask = np.zeros(patches.shape[:2], np.float32)
    for row, image in images.items():
        patches[row], mask[row] = image, 1
    return {"patches": patches, "patch_mask": mask}
