"""Chapter 17: the features of drawn scenes, which may say which shape has which colour."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from wavecomp.data.imageset import ImageFile, ImageSet
from wavecomp.parameters import Parameters
from wavecomp.parts.shapes import SCENES, draw_scene
from wavecomp.parts.views import ORIGINAL
from wavecomp.store.features import Features
from wavecomp.store.recorded import Recording
from wavecomp.studies import stand_ins
from wavecomp.studies.recipe import Recipe
from wavecomp.studies.results import Field, Result

DRAWINGS = 12 * len(SCENES)


class Binding(Result):
    """`of` is "trained", "untrained", or "pixels" for a drawing's mean colour."""

    scenes = Field("drawing attribute")
    features = Field("drawing width", "features/{of}")


def drawings(count: int) -> ImageSet:
    def file(number: int) -> ImageFile:
        digest = hashlib.sha256(draw_scene(number).tobytes()).hexdigest()
        return ImageFile(f"drawing {number}", Path(), digest, source=partial(draw_scene, number))

    return ImageSet("drawings", tuple(map(file, range(count))))


def record(features: Features, parameters: Parameters) -> Recording:
    """Two coloured shapes in each drawing, through a trained model and its untrained twin."""
    count = max(parameters.limit or DRAWINGS, len(SCENES))
    main = stand_ins.smaller(features, parameters).of(drawings(count))
    # An untrained model tells the drawings apart so little that rounding would matter.
    twin = stand_ins.untrained(main, replace(parameters, precision="float32"))
    arrays = {"scenes": torch.tensor(SCENES)[torch.arange(count) % len(SCENES)]}
    for name, model in {"trained": main, "untrained": twin}.items():
        arrays[f"features/{name}"] = model.encoder.normalise(model.pooled([ORIGINAL])[:, 0]).half()
    prepared = (main.encoder.preprocessing(file.picture()) for file in main.images.files)
    arrays["features/pixels"] = torch.stack([x.mean(dim=(1, 2)) for x in prepared])
    return Recording({}, stand_ins.made_with(main, parameters, twin), arrays)


RECIPES = {
    "binding": Recipe(
        record,
        "binding",
        ("model", "precision", "limit"),
        2,
        DRAWINGS,
        result=Binding,
        few=54,
        on_vit_s=True,
    )
}
