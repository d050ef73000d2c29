"""A reasoner's settings and weights on disk, or those of a T5 that was never trained here."""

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

_QUANTISED = ("encode", "remember", "step")  # The rest costs little, and picks the answer.
_CODE = ("t5.py", "fusion.py", "network.py")


@dataclass(frozen=True)
class SavedReasoner:
    """`learned` has each trained stage's file, and a name for its content."""

    config: ReasonerConfig
    t5: Pretrained
    vision: Pretrained | None = None
    learned: Mapping[str, tuple[Path, str]] = field(default_factory=dict)

    @classmethod
    def open(cls, name: str | Path) -> SavedReasoner:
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
        return Prompter(self.t5, self.config)

    @cached_property
    def images(self) -> ImageEncoder | None:
        return ImageEncoder(self.vision) if self.vision else None

    def network(self, stage: str) -> Network:
        from drfact.got.network import Network

        heads = self.config.heads * self.config.graph
        network = Network(self.t5, heads, self.images.width if self.images else 0)
        if stage in self.learned:
            network.load_from(self.learned[stage][0])
        return network

    def decoder(self, stage: str, *, exact: bool = False) -> Decoder:
        """On a GPU if there is one, and else exported. `exact` keeps it in float32."""
        if has_gpu():
            from drfact.got.network import on_tensorflow

            run: Any = on_tensorflow(self.network(stage), mixed=not exact)
        else:
            run = self._exported(stage, exact)
        fused = stage in self.learned  # Until then the gate is shut, and would only cost time.
        return Decoder(run, self.t5, fused and self.config.graph, self.images if fused else None)

    def _exported(self, stage: str, exact: bool) -> Any:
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
