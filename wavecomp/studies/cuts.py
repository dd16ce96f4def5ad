"""Chapter 17: does a split gain just when its weaker part can be recognised alone?"""

import torch
from torch import Tensor

from wavecomp.data.preprocessing import Preprocessing
from wavecomp.opening import evaluation_of
from wavecomp.parameters import Parameters
from wavecomp.parts.bases import cosines
from wavecomp.parts.decomposition import Decomposition, from_split
from wavecomp.parts.views import ORIGINAL, View, low_and_high, weighted_sum
from wavecomp.stats.folds import FOLDS
from wavecomp.stats.results import EXPLAINED, GAIN, Run
from wavecomp.store.features import Features
from wavecomp.store.recorded import Recording, run_name
from wavecomp.studies import stand_ins
from wavecomp.studies.recipe import Recipe
from wavecomp.studies.rivals import confident_fitted

# The wavelet's cuts fix the rule. The other splits test it, on other images.
WAVELET, LEVELS, SWEPT = "db4", (1, 2, 3, 4, 5), 400
COSINE_LEVELS, FOUR_PARTS, TESTED = (2, 3, 4), ("quadrants", "random"), 100


def wavelet_cut(level: int) -> Decomposition:
    about = {"wavelet": WAVELET, "level": level}
    return Decomposition(("low", "high"), about, low_and_high(WAVELET, level))


def cosine_cut(level: int) -> Decomposition:
    """The low part keeps as many cosines each way as a wavelet keeps of frequencies."""

    def keep(size: int) -> Tensor:
        lowest = cosines(size)[: max(1, size >> level)]
        return torch.tensor(lowest.T @ lowest, dtype=torch.float32)

    def blur(x: Tensor) -> Tensor:
        return keep(x.shape[-2]).to(x) @ x @ keep(x.shape[-1]).to(x)

    low = View(f"lowest cosines/{level}", blur)
    views = [low, weighted_sum([ORIGINAL, low], [1.0, -1.0])]
    return Decomposition(("low", "high"), {"split": "dct"}, views)


def other_splits(preprocessing: Preprocessing) -> dict[str, Decomposition]:
    cut = {run_name("dct", level): cosine_cut(level) for level in COSINE_LEVELS}
    return cut | {run_name(name, 1): from_split(name, preprocessing) for name in FOUR_PARTS}


def scored(features: Features, parameters: Parameters, split: Decomposition) -> Run:
    """The gain, the shares explained, each part alone, and choosing by confidence."""
    evaluation = evaluation_of(features, parameters, split)
    alone = [f"only_{name}" for name in split.names]
    return evaluation.run(
        [*GAIN, *EXPLAINED, *alone], confident_fitted=confident_fitted(evaluation)
    )


def record(features: Features, parameters: Parameters) -> Recording:
    """A low band against the rest at five levels, and five other splits of other images."""
    main = stand_ins.smaller(features, parameters)
    files = stand_ins.drawn(main, parameters, SWEPT + TESTED)
    # With under ten images, the two sets have to overlap.
    count = max(FOLDS, len(files) * TESTED // (SWEPT + TESTED))
    swept = stand_ins.only(main, files[-max(FOLDS, len(files) - count) :])
    tested = stand_ins.only(main, files[:count])
    sweep = {run_name(WAVELET, level): wavelet_cut(level) for level in LEVELS}
    runs: dict[str, Run] = {}
    for images, splits in [(swept, sweep), (tested, other_splits(main.encoder.preprocessing))]:
        images.pooled([view for split in splits.values() for view in split.views])  # One reading.
        runs |= {name: scored(images, parameters, split) for name, split in splits.items()}
    return Recording(runs, stand_ins.made_with(main, parameters))


RECIPES = {
    "cuts": Recipe(
        record, "cuts", stand_ins.DECIDED_BY, 13, SWEPT + TESTED, few=stand_ins.FEW, on_vit_s=True
    )
}
