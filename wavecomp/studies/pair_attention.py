"""Chapter 17: does attention decide how much each of two photos counts?"""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from wavecomp.models.unrolled import Unrolled
from wavecomp.parameters import Parameters
from wavecomp.parts.pairing import SIDE_BY_SIDE, arranged, mask_of
from wavecomp.store.features import Features
from wavecomp.store.recorded import Recording
from wavecomp.studies import pairs, stand_ins
from wavecomp.studies.recipe import Recipe
from wavecomp.studies.results import Arrays, Field, Result
from wavecomp.studies.sampling import per_image

# The CLS token's attention is left free, tilted to the first photo, tilted to the top half of
# both, or levelled between the two.
CHANGES = ("free", "tilted", "placebo", "levelled")
TILT = 3


class PairAttention(Result):
    products = Field("pair change row column", change=CHANGES)
    attention = Field("pair change block photo", change=CHANGES, photo=pairs.PHOTOS)
    confidence = Field("pair photo", photo=pairs.PHOTOS)


def tilted(attention: Tensor, favoured: Tensor, factor: float | Tensor) -> Tensor:
    """Multiply the `favoured` tokens' attention, (..., T), and make it sum to 1 again."""
    raised = attention * (1 + (factor - 1) * favoured)
    return raised / raised.sum(dim=-1, keepdim=True)


def levelled(attention: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Give two sets of tokens half each of the attention that they have between them."""
    totals = [(attention * own).sum(dim=-1, keepdim=True) + 1e-20 for own in (first, second)]
    half = (totals[0] + totals[1]) / 2
    scales = first * half / totals[0] + second * half / totals[1] + (1 - first - second)
    return attention * scales


def measure_attention(model: Unrolled, pair: Tensor) -> Arrays:
    """For each of `CHANGES`, the feature of one pair, (1, 2, C, H, W), and where it attends."""
    (height, width), size = pair.shape[-2:], pairs.patch_size(model.encoder)
    picture = torch.add(*arranged(pair[:, 0], pair[:, 1], SIDE_BY_SIDE, size))
    left = F.avg_pool2d(mask_of(SIDE_BY_SIDE, height, width, size)[None], size)[0]
    upper = (torch.arange(len(left)) < len(left) // 2)[:, None].expand_as(left)
    places = torch.stack([left == 1, left == 0, upper]).flatten(1).float()
    first, second, top = F.pad(places, (model.network.num_prefix_tokens, 0)).to(picture)
    seen = {}

    def change(block: int, pattern: Tensor) -> None:
        rows = pattern[:, :, 0].float()
        rows = torch.stack(
            [
                rows[0],
                tilted(rows[1], first, TILT),
                tilted(rows[2], top, TILT),
                levelled(rows[3], first, second),
            ]
        )
        pattern[:, :, 0] = rows
        seen[block] = (rows[:, :, None] * torch.stack([first, second])).sum(dim=-1).mean(dim=1)

    edits = {(n, "pattern"): partial(change, n) for n in range(1, model.depth + 1)}
    run = model.run(picture.repeat(len(CHANGES), 1, 1, 1), edits)
    return {"features": run.features, "attention": torch.stack([*seen.values()], dim=1)}


def record(features: Features, parameters: Parameters) -> Recording:
    """Two photos side by side, with the CLS token's attention watched and changed."""
    both = pairs.pairs_of(stand_ins.smaller(features, parameters), parameters)
    encoder, measure = both.encoder, partial(measure_attention, Unrolled.plain(both.encoder))
    found = per_image(both, f"pair attention/{TILT}", ["features", "attention"], measure)
    parts = encoder.normalise(pairs.encoded(both, SIDE_BY_SIDE)[:, 1:])
    products = [
        pairs.products_of(torch.cat([whole[:, None], parts], dim=1), parameters.seed)
        for whole in found["features"].unbind(dim=1)
    ]
    arrays = {
        "products": torch.stack(products, dim=1),
        "attention": found["attention"].half().float(),
        "confidence": encoder.head(parts.flatten(0, 1)).softmax(dim=1).amax(dim=1).view(-1, 2),
    }
    return Recording({}, stand_ins.made_with(both, parameters), arrays)


RECIPES = {
    "pair_attention": Recipe(
        record,
        "pair_attention",
        stand_ins.DECIDED_BY,
        4,
        2 * pairs.PAIRS,
        result=PairAttention,
        few=stand_ins.FEW,
        on_vit_s=True,
    )
}
