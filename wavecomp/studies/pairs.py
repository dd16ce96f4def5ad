"""Chapter 17: two photos in one picture. Does the model add them, average them, or choose?"""

import torch
from torch import Tensor

from wavecomp.data.imageset import ImageFile
from wavecomp.models.encoder import Encoder
from wavecomp.parameters import Parameters
from wavecomp.parts.pairing import APART, LAYOUTS, SIDE_BY_SIDE, pair_views, paired
from wavecomp.parts.views import ORIGINAL
from wavecomp.stats.folds import make_folds
from wavecomp.stats.results import EXPLAINED
from wavecomp.stats.shares import squared_misses
from wavecomp.store.features import Features
from wavecomp.store.recorded import Recording
from wavecomp.studies import stand_ins
from wavecomp.studies.recipe import Recipe
from wavecomp.studies.results import Arrays, Field, Result

# How many pairs: side by side, in the other layouts, for the untrained twin, and for ViT-B.
PAIRS, COMPARED_PAIRS, UNTRAINED_PAIRS, FULL_PAIRS = 400, 100, 50, 400
PHOTOS = ("first", "second")
_PATCHES_ACROSS = 14


class Pairs(Result):
    """`model` is "main" (the `smaller` one), "untrained" (its twin) or "full" (the chapter's)."""

    misses = Field("pair guess", "misses/{model}/{layout}", guess=EXPLAINED)
    products = Field("pair norm row column", "products/{model}/{layout}", norm=("after", "before"))
    # Whether each part, alone, gets the class of its uncut photo.
    recognised = Field("pair photo", "recognised/{layout}", photo=PHOTOS)


def pair_up(files: list[ImageFile]) -> list[tuple[ImageFile, ImageFile]]:
    """No photo is in two pairs, unless that would leave too few to score."""
    if len(files) < stand_ins.FEW:
        return list(zip(files, [*files[1:], files[0]], strict=True))
    return list(zip(files[::2], files[1::2], strict=False))


def pairs_of(features: Features, parameters: Parameters, most: int = PAIRS) -> Features:
    pairs = pair_up(stand_ins.drawn(features, parameters, 2 * most))
    return features.of(paired(pairs, features.images, features.encoder.preprocessing))


def patch_size(encoder: Encoder) -> int:
    """A model with no patches gets squares as large as ViT-B's would be."""
    usual = max(2, encoder.preprocessing.input_size[-1] // _PATCHES_ACROSS)
    embedding = getattr(encoder.network, "patch_embed", None)
    size = getattr(embedding, "patch_size", usual)
    return int(size[-1] if isinstance(size, tuple) else size)


def encoded(pairs: Features, layout: str) -> Tensor:
    """The picture and its two parts before the final norm, (pairs, 3, D)."""
    return pairs.pooled(pair_views(layout, patch_size(pairs.encoder)))


def misses_of(vectors: Tensor, seed: int) -> Tensor:
    """What the shares explained are made from, (N, 4), for wholes and parts (N, 1 + K, D)."""
    misses = torch.empty(len(vectors), len(EXPLAINED))
    for fold in make_folds(len(vectors), seed=seed):
        misses[fold.test] = squared_misses(vectors[:, 0], vectors[:, 1:], fold)
    return misses


def products_of(vectors: Tensor, seed: int) -> Tensor:
    """Each row's inner products, (N, K, K), once the other folds' means are taken out."""
    centred = torch.empty_like(vectors)
    for fold in make_folds(len(vectors), seed=seed):
        centred[fold.test] = vectors[fold.test] - vectors[fold.train].mean(dim=0)
    return centred @ centred.mT


def record(features: Features, parameters: Parameters) -> Recording:
    """Two photos in four layouts, and side by side for the untrained twin and for ViT-B."""
    main = stand_ins.smaller(features, parameters)
    twin = stand_ins.untrained(main, parameters)
    cases = [
        ("main", pairs_of(main, parameters), LAYOUTS[:1]),
        ("main", pairs_of(main, parameters, COMPARED_PAIRS), LAYOUTS[1:]),
        ("untrained", pairs_of(twin, parameters, UNTRAINED_PAIRS), (SIDE_BY_SIDE, APART)),
        ("main", pairs_of(main, parameters, UNTRAINED_PAIRS), (APART,)),
        ("full", pairs_of(features, parameters, FULL_PAIRS), LAYOUTS[:1]),
    ]
    arrays = _classes(main, parameters)
    for model, pairs, layouts in cases:
        for layout in layouts:
            before = encoded(pairs, layout)
            after = pairs.encoder.normalise(before)
            products = [products_of(each, parameters.seed) for each in (after, before)]
            arrays[f"misses/{model}/{layout}"] = misses_of(after, parameters.seed)
            arrays[f"products/{model}/{layout}"] = torch.stack(products, dim=1)
    return Recording({}, stand_ins.made_with(main, parameters, twin, features), arrays)


def _classes(features: Features, parameters: Parameters) -> Arrays:
    def classes(pooled: Tensor) -> Tensor:
        return features.encoder.head(features.encoder.normalise(pooled)).argmax(dim=-1)

    files = pair_up(stand_ins.drawn(features, parameters, 2 * COMPARED_PAIRS))
    photos = stand_ins.only(features, [file for pair in files for file in pair])
    own, arrays = classes(photos.pooled([ORIGINAL])[:, 0]).view(-1, 2), {}
    for layout in LAYOUTS:
        pooled = encoded(pairs_of(features, parameters, COMPARED_PAIRS), layout)
        found = classes(pooled.flatten(0, 1)).view(-1, 3)
        arrays[f"recognised/{layout}"] = found[:, 1:] == own
    return arrays


RECIPES = {
    "pairs": Recipe(
        record,
        "pairs",
        stand_ins.DECIDED_BY,
        10,
        2 * PAIRS,
        result=Pairs,
        few=stand_ins.FEW,
        on_vit_s=True,
    )
}
