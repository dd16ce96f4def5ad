"""The models and images of Part VI, which makes too many passes to use ViT-B for them all."""

import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from wavecomp.data.imageset import ImageFile
from wavecomp.models.encoder import Encoder
from wavecomp.opening import open_encoder
from wavecomp.parameters import DEFAULT_MODEL, Parameters
from wavecomp.stats.folds import FOLDS, check_count
from wavecomp.store.features import Features
from wavecomp.store.provenance import provenance
from wavecomp.studies.sizes import MODELS

DECIDED_BY = ("data", "model", "precision", "limit", "seed")
# Enough for two separate sets of `FOLDS` images, or as many pairs.
FEW = 2 * FOLDS
YOURS = "your model"


def with_model(features: Features, parameters: Parameters, model: str) -> Features:
    return features.with_encoder(open_encoder(replace(parameters, model=model)))


def smaller(features: Features, parameters: Parameters) -> Features:
    """ViT-S in place of ViT-B. A reader's own model stays."""
    if parameters.model != DEFAULT_MODEL:
        return features
    return features.with_encoder(
        _vit_s(parameters.device, parameters.precision, compiled=parameters.compiled)
    )


@lru_cache(maxsize=1)
def _vit_s(device: str, precision: str, *, compiled: bool) -> Encoder:
    return Encoder(MODELS["ViT-S"], device=device, precision=precision, compiled=compiled)


def made_with(main: Features, parameters: Parameters, *others: Features) -> dict[str, Any]:
    """A recording's provenance. Its "subject" is what a chapter calls the `smaller` model."""
    return provenance(main.encoder) | {
        "subject": "ViT-S" if parameters.model == DEFAULT_MODEL else YOURS,
        "other_models": [provenance(other.encoder) for other in others],
    }


def untrained(features: Features, parameters: Parameters) -> Features:
    """The same architecture, with the weights that its training might have started from."""
    checkpoint = features.encoder.checkpoint
    network: Any = copy.deepcopy(checkpoint.network)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        for module in network.modules():
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()
        if features.encoder.is_vit:
            network.init_weights()
    twin = replace(checkpoint, network=network, name=f"{checkpoint.name}, untrained")
    return features.with_encoder(open_encoder(parameters, twin))


def drawn(features: Features, parameters: Parameters, most: int) -> list[ImageFile]:
    """Up to `most` images, or `limit`, in a seeded order. Fewer are the first of more."""
    files = features.images.files
    check_count(len(files))
    order = np.random.RandomState(parameters.seed).permutation(len(files))
    return [files[index] for index in order[: max(parameters.limit or most, FOLDS)]]


def only(features: Features, files: list[ImageFile]) -> Features:
    return features.of(replace(features.images, files=tuple(files)))
