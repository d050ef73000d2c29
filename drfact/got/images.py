"""Turn image files into the patch features that the reasoner reads."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from drfact.backends.onnx_runtime import Arrays, ExportedStage
from drfact.errors import DrFactError, require_extra
from drfact.got.pretrained import Pretrained
from drfact.storage.files import file_digest

_CACHED_IMAGES = 8192  # Images whose features are remembered, at 200 kB each for DINOv2 small.


class ImageEncoder:
    """Encodes images with a frozen, pretrained DINOv2, and caches the features of recent ones.

    Attributes:
        width: the number of features for each patch.
    """

    def __init__(self, pretrained: Pretrained) -> None:
        require_extra("Reading images", "got", "PIL")
        self._pretrained, self._steps = pretrained, pretrained.read("preprocessor_config.json")
        self._patch, self.width = (pretrained.config[k] for k in ("patch_size", "hidden_size"))
        self._side = self._steps["crop_size"]["height"] // self._patch
        code = file_digest(Path(__file__).with_name("vision.py"))
        self._stage = ExportedStage(f"{pretrained.key} {code}", self._export, threads=4)
        self._cached_encode = lru_cache(_CACHED_IMAGES)(self._encode)

    def _export(self, example: Arrays) -> Any:
        from drfact.backends.onnx_export import export
        from drfact.got.vision import Dinov2

        return export(Dinov2(self._pretrained, self._side), [], example)

    def pixels(self, path: Path) -> np.ndarray:
        """Read an image as normalised float32 pixels, with shape (height, width, 3).

        The image is resized and never cropped, because a diagram's labels are often at its edge.
        Transparent areas become white.

        Raises:
            DrFactError: if the file is not a readable image.
        """
        from PIL import Image, ImageOps

        size = (self._side * self._patch,) * 2
        try:
            with Image.open(path) as opened:
                image = ImageOps.exif_transpose(opened).convert("RGBA").resize(size)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise DrFactError(
                f"{path}: expected an image, such as a PNG or a JPEG ({error}). Save it again."
            ) from None
        image = Image.alpha_composite(Image.new("RGBA", size, "white"), image).convert("RGB")
        values = (np.asarray(image) / 255 - self._steps["image_mean"]) / self._steps["image_std"]
        return np.asarray(values, np.float32)

    def _encode(self, path: Path, _version: object) -> np.ndarray:
        """Encode an image. `_version` only keys the cache, so a changed file is encoded again."""
        grid = self.pixels(path).reshape(self._side, self._patch, self._side, self._patch, 3)
        patches = grid.transpose(0, 2, 4, 1, 3).reshape(self._side**2, -1)
        return self._stage(pixels=patches)["patches"].astype(np.float16)

    def __call__(self, path: Path) -> np.ndarray:
        """Return an image's features as float16, with shape (patches, width)."""
        return self._cached_encode(path, path.is_file() and file_digest(path))
