"""Chapter 18: which latents need an image's details, and what restoring them gives back."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from wavecomp.data.imageset import ImageSet
from wavecomp.parameters import Parameters
from wavecomp.parts.views import View
from wavecomp.store.features import Features
from wavecomp.store.recorded import Recording
from wavecomp.studies import patch_dictionary
from wavecomp.studies.latent_examples import ROWS, Codes, Examples, credits, examples
from wavecomp.studies.patch_dictionary import FEW, IMAGES, Dictionary, against, joined
from wavecomp.studies.patching import blur_view
from wavecomp.studies.recipe import Recipe
from wavecomp.studies.results import Arrays, Field
from wavecomp.studies.stand_ins import DECIDED_BY
from wavecomp.whitebox.autoencoder import principal_components

RUNS = ("sharp", "blurred")
# Sets of latents: those that keep the least of their activity, as many that are as active, those
# that change most, and all.
SETS = ("detail", "matched", "changed", "all")
RESTORED = (*SETS, "detail_mean", "mean", "components", "tokens", "nothing")
CHOOSING_IMAGES, ONE_IN = 200, 16


class Restored(Examples):
    """`activity` sums each latent's amounts, with tokens at unit length. `members` marks `SETS`.

    `divergence` and `agrees` compare with the sharp run, when part of the change is restored to
    the blurred run. `lengths` has each part's squared length.
    """

    activity = Field("images run latent", images=("choosing", "scored"), run=RUNS)
    members = Field("set latent", set=SETS)
    divergence = Field("image part", part=RESTORED)
    agrees = Field("image part", part=RESTORED)
    lengths = Field("image part", part=RESTORED)


@dataclass(frozen=True)
class Pair:
    """Some images' sharp and blurred runs. Each field's first axis is `RUNS`."""

    tokens: Tensor
    centred: Tensor
    amounts: Tensor
    latents: Tensor

    @classmethod
    def of(cls, dictionary: Dictionary, x: Tensor, blur: View) -> "Pair":
        tokens = torch.stack([dictionary.layer.tokens(each) for each in (x, blur.apply(x))])
        centred = dictionary.layer.model.encoder.patch_tokens(tokens) - dictionary.centre
        return cls(tokens, centred, *dictionary.autoencoder.strongest(centred))

    @property
    def change(self) -> Tensor:
        return self.centred[0] - self.centred[1]

    @property
    def unit_amounts(self) -> Tensor:
        lengths: Tensor = self.centred.norm(dim=-1, keepdim=True)
        return self.amounts / lengths

    def code(self, amounts: Tensor, size: int) -> Tensor:
        return amounts.new_zeros(*amounts.shape[:-1], size).scatter_(-1, self.latents, amounts)


@dataclass(frozen=True)
class Choice:
    """All that is fixed before an image is scored. The two means are of changes."""

    activity: Tensor
    members: Tensor
    detail_mean: Tensor
    mean: Tensor
    components: Tensor


def choose_sets(activity: Tensor, moved: Tensor, count: int) -> Tensor:
    """`SETS` as masks, from `activity`, (RUNS, latents), and how far each latent `moved`."""
    sharp, blurred = activity
    # A latent that hardly ever fires could lose it all by chance.
    is_common = sharp > sharp.quantile(0.1)
    detail = torch.where(is_common, blurred / sharp, torch.inf).argsort(stable=True)[:count]
    members = torch.zeros(len(SETS), len(sharp), dtype=torch.bool)
    members[0, detail] = members[2, moved.topk(count).indices] = members[3] = True
    others = torch.where(~members[0])[0]
    _, partners = linear_sum_assignment((sharp[detail, None] - sharp[others]).square().numpy())
    members[1, others[partners]] = True
    return members


def choose(dictionary: Dictionary, images: ImageSet, blur: View) -> Choice:
    atoms, changes = dictionary.autoencoder.atoms, []
    activity, (shift, moved) = torch.zeros(len(RUNS), len(atoms)), torch.zeros(2, len(atoms))
    for x in dictionary.layer.batches(images.files):
        pair = Pair.of(dictionary, x, blur)
        code = pair.code(pair.unit_amounts, len(atoms)).flatten(1, 2)
        activity += code.sum(dim=1)
        moved += (code[0] - code[1]).square().sum(dim=0)
        sharp, blurred = pair.code(pair.amounts, len(atoms)).sum(dim=(1, 2))
        shift += sharp - blurred
        changes.append(pair.change.flatten(0, 1))
    change = torch.cat(changes)
    members, mean = (
        choose_sets(activity, moved, max(ROWS, len(atoms) // ONE_IN)),
        change.mean(dim=0),
    )
    components = principal_components(F.normalize(change - mean, dim=1))
    detail_mean = (shift * members[0] / len(change)) @ atoms
    return Choice(activity, members, detail_mean, mean, components[: dictionary.autoencoder.active])


def restore(dictionary: Dictionary, choice: Choice, pair: Pair) -> Arrays:
    """Add each of `RESTORED` to the blurred patch tokens."""
    layer, own, change = dictionary.layer, dictionary.autoencoder, pair.change
    written = (
        own.combine(pair.amounts * each[pair.latents], pair.latents) for each in choice.members
    )
    parts = [sharp - blurred for sharp, blurred in written]
    parts += [each.expand_as(change) for each in (choice.detail_mean, choice.mean)]
    parts.append(choice.mean + (change - choice.mean) @ choice.components.T @ choice.components)
    parts += [change, torch.zeros_like(change)]
    blurred, wanted = pair.centred[1] + dictionary.centre, layer.logits(pair.tokens[0])
    restored = [layer.logits(pair.tokens[1], blurred + part) for part in parts]
    lengths = torch.stack([part.square().sum(dim=(1, 2)) for part in parts], dim=1)
    return against(wanted, restored) | {"lengths": lengths}


def record(features: Features, parameters: Parameters) -> Recording:
    """Latents that blurring silences, chosen on some images and restored in others."""
    fitting, scored = patch_dictionary.split(features, parameters)
    dictionary = patch_dictionary.shared(features, parameters)
    blur = blur_view(parameters.wavelet, max(parameters.level, 2), parameters.mode)
    choosing, size = fitting.sample(CHOOSING_IMAGES), len(dictionary.autoencoder.atoms)
    choice, activity, batches = choose(dictionary, choosing, blur), torch.zeros(2, size), []
    for x in dictionary.layer.batches(scored.files):
        pair = Pair.of(dictionary, x, blur)
        activity += pair.code(pair.unit_amounts, size).sum(dim=(1, 2))
        of_sharp = {"amounts": pair.unit_amounts[0], "latents": pair.latents[0]}
        batches.append(restore(dictionary, choice, pair) | of_sharp)
    arrays = joined(batches)
    codes = Codes(arrays.pop("amounts"), arrays.pop("latents"), size)
    shown = codes.drawn(torch.where(choice.members[0])[0])
    arrays |= examples("detail", codes, shown, scored, dictionary.layer.model.encoder)
    arrays |= {"activity": torch.stack([choice.activity, activity]), "members": choice.members}
    about = dictionary.about(choosing=len(choosing)) | {"credits": credits(scored, arrays)}
    return Recording({}, about, arrays)


_DECIDED_BY = (*DECIDED_BY, "wavelet", "level", "mode")
RECIPES = {
    "detail_latents": Recipe(
        record,
        "detail_latents",
        _DECIDED_BY,
        3,
        IMAGES,
        result=Restored,
        few=FEW,
        on_vit_s=True,
        same_with=("mode", "level=2"),
    )
}
