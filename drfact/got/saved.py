"""Load a trained reasoner or a plain pretrained T5, and prepare its stages to run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from drfact.backends.device import has_gpu
from drfact.backends.onnx_runtime import Arrays, ExportedStage
from drfact.got.config import STAGES, ReasonerConfig
from drfact.got.decoding import Decoder
from drfact.got.images import ImageEncoder
from drfact.got.pretrained import Pretrained
from drfact.got.prompts import Prompter
from drfact.storage.files import digest, file_digest
from drfact.storage.stored import MANIFEST, Stored

if TYPE_CHECKING:
    from drfact.got.network import Network

WEIGHTS = "learned.safetensors"

# The methods of `Network` that run in int8. The others cost little, and they pick the answer.
_QUANTISED = ("encode", "remember", "step")
# A change to one of these files makes the cached exports out of date.
_CODE = ("t5.py", "fusion.py", "network.py")


@dataclass(frozen=True)
class SavedReasoner:
    """A reasoner's settings and the files of its weights.

    Attributes:
        t5: the pretrained T5 that both stages start from.
        vision: the pretrained image encoder, or None if the reasoner reads no images.
        learned: for each stage that has been trained, its file of weights and a digest of that.
    """

    config: ReasonerConfig
    t5: Pretrained
    vision: Pretrained | None = None
    learned: Mapping[str, tuple[Path, str]] = field(default_factory=dict)

    @classmethod
    def open(cls, name: str | Path) -> SavedReasoner:
        """Open a folder made by `train`, or the Hub id or folder of a T5 to run as it is."""
        if not (Path(name) / MANIFEST).exists():
            return cls(ReasonerConfig(), Pretrained.find(name, "t5"))
        stored = Stored.open(name, "reasoner")
        keys = {part: digest(record["files"]) for part, record in stored.parts.items()}
        vision = None
        if "vision" in keys:
            vision = Pretrained(stored.path("vision"), "dinov2", stored.settings["vision"])
        return cls(
            ReasonerConfig(**stored.settings["model"]),
            Pretrained(stored.path("t5"), "t5", stored.settings["t5"]),
            vision,
            {
                stage: (stored.path(stage) / WEIGHTS, keys[stage])
                for stage in STAGES
                if stage in keys
            },
        )

    @cached_property
    def prompter(self) -> Prompter:
        """The `Prompter` for this reasoner's tokeniser and limits."""
        return Prompter(self.t5, self.config)

    @cached_property
    def images(self) -> ImageEncoder | None:
        """The image encoder, or None if the reasoner reads no images."""
        return ImageEncoder(self.vision) if self.vision else None

    def network(self, stage: str) -> Network:
        """Build a stage's Keras network, and load its learned weights if it has been trained."""
        from drfact.got.network import Network

        heads = self.config.heads * self.config.graph
        network = Network(self.t5, heads, self.images.width if self.images else 0)
        if stage in self.learned:
            network.load_from(self.learned[stage][0])
        return network

    def decoder(self, stage: str, *, exact: bool = False) -> Decoder:
        """Make a decoder for a stage, on a GPU if there is one and otherwise on ONNX Runtime.

        Args:
            stage: "rationale" or "answer".
            exact: compute in float32, not in int8 or, on a GPU, bfloat16.
        """
        if has_gpu():
            from drfact.got.network import on_tensorflow

            run: Any = on_tensorflow(self.network(stage), mixed=not exact)
        else:
            run = self._exported(stage, exact)
        # An untrained stage's gate is shut, so its graph and image would only cost time.
        fused = stage in self.learned
        return Decoder(run, self.t5, fused and self.config.graph, self.images if fused else None)

    def _exported(self, stage: str, exact: bool) -> Any:
        """Make a `run` for `Decoder` that exports each method on first use, unless it is cached."""
        code = [file_digest(Path(__file__).with_name(file)) for file in _CODE]
        weights = self.learned[stage][1] if stage in self.learned else None
        key = digest(code, self.t5.key, weights, asdict(self.config), exact)
        network = cache(lambda: self.network(stage))

        @cache
        def exported(name: str) -> ExportedStage:
            def make(example: Arrays) -> Any:
                from drfact.backends.onnx_export import export, quantise

                graph = export(getattr(network(), name), network().weights, example)
                return quantise(graph) if name in _QUANTISED and not exact else graph

            return ExportedStage(f"{key} {name}", make, threads=4)

        return lambda name, /, **inputs: exported(name)(**inputs)
