"""Copy the heads' weights of a trained model into the package."""

import argparse
from dataclasses import asdict

from drfact.index.index import Index
from drfact.model.saved import SavedModel
from drfact.model.shipped import SETTINGS, WEIGHTS_FOLDER
from drfact.model.weights import write_weights
from drfact.storage.files import write_json


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index", required=True)
    parser.add_argument("--model", required=True, help="trained with --encoder-learning-rate 0")
    options = parser.parse_args()
    index = Index(options.index)
    model, folder = SavedModel.open(options.model, index), WEIGHTS_FOLDER / "default"
    settings = {
        "model": asdict(model.config),
        "encoder_fingerprint": index.space,
    }
    write_json(folder / SETTINGS, settings)
    write_weights(folder, model.weights)


if __name__ == "__main__":
    main()
