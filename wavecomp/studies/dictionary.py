"""Chapter 18: how good a ViT's dictionary is, beside its rivals, and what its latents fire on."""

import torch
from torch import Tensor

from wavecomp.data.imageset import ImageSet
from wavecomp.parameters import Parameters
from wavecomp.store.features import Features
from wavecomp.store.recorded import Recording
from wavecomp.studies import patch_dictionary
from wavecomp.studies.gradients import scrambled
from wavecomp.studies.latent_examples import Codes, Examples, credits, examples
from wavecomp.studies.patch_dictionary import (
    FEW,
    IMAGES,
    Dictionary,
    Layer,
    against,
    joined,
)
from wavecomp.studies.recipe import Recipe
from wavecomp.studies.results import Arrays, Field
from wavecomp.studies.stand_ins import DECIDED_BY
from wavecomp.whitebox.autoencoder import (
    Autoencoder,
    from_best_components,
    gaussian_twin,
    nearest_cosines,
    principal_components,
)

MODELS = ("trained", "scrambled")
# Each way to rebuild a token. "mean" gives every patch the mean token.
SPLICED = ("dictionary", "components", "twin", "mean")
RIVALS = ("reseeded", "twin")
# These two are the dictionary again: from another seed, and with half of the training.
WAYS = (*SPLICED, "reseeded", "halved")


class Judged(Examples):
    """`explained` counts each token equally, and `misses` sums the squared errors as they are.

    `by_components` is what a token's best 1, 2, ... principal components explain, and `on_seen`
    what the dictionary explains of its training tokens. `cosines` is with a rival's nearest atom.
    """

    explained = Field("image way", "trained/explained", way=WAYS)
    misses = Field("image way", "trained/misses", way=WAYS)
    divergence = Field("image way", "trained/divergence", way=SPLICED)
    agrees = Field("image way", "trained/agrees", way=SPLICED)
    scrambled_explained = Field("image way", "scrambled/explained", way=SPLICED[:2])
    by_components = Field("count", "trained/by_components")
    on_seen = Field("", "trained/on_seen")
    images_firing = Field("latent", "{model}/images_firing")
    share_by_place = Field("latent", "{model}/share_by_place")
    cosines = Field("latent rival", rival=RIVALS)


def judge(
    dictionary: Dictionary, images: ImageSet, rivals: dict[str, Autoencoder] | None = None
) -> tuple[Arrays, Codes]:
    """Rebuild these images' patch tokens. With `rivals`, also run the model on from them."""
    layer, own, centre = dictionary.layer, dictionary.autoencoder, dictionary.centre
    components = principal_components(dictionary.seen)

    def measure(x: Tensor) -> Arrays:
        tokens = layer.tokens(x)
        centred = layer.model.encoder.patch_tokens(tokens) - centre
        (amounts, latents), squares = own.strongest(centred), centred.square().sum(2, keepdim=True)
        ways = [own.combine(amounts, latents)]
        ways.append(from_best_components(centred, components, own.active))
        shares = (centred @ components.T).square().sort(descending=True).values / squares
        found = {"amounts": amounts / squares.sqrt(), "latents": latents}
        found["by_components"] = shares.mean(dim=1).cumsum(dim=1)
        if rivals:
            ways += [rivals["twin"].rebuild(centred), torch.zeros_like(centred)]
            runs = [layer.logits(tokens, centre + way) for way in ways]
            found |= against(layer.logits(tokens), runs)
            ways += [rivals[name].rebuild(centred) for name in WAYS[len(SPLICED) :]]
        misses = torch.stack([(way - centred).square().sum(dim=2) for way in ways], dim=2)
        return found | {"explained": 1 - (misses / squares).mean(dim=1), "misses": misses.sum(1)}

    found = joined([measure(x) for x in layer.batches(images.files)])
    codes = Codes(found.pop("amounts"), found.pop("latents"), len(own.atoms))
    seen = dictionary.seen[:: max(1, len(dictionary.seen) // 10_000)]
    return found | {
        "by_components": found["by_components"].mean(dim=0),
        "on_seen": 1 - (own.rebuild(seen) - seen).square().sum(dim=1).mean(),
        "images_firing": codes.images_firing(),
        "share_by_place": codes.share_by_place(),
    }, codes


def record(features: Features, parameters: Parameters) -> Recording:
    """A dictionary against principal components, a Gaussian twin, a seed and shuffled weights."""
    (fitting, scored), seed = patch_dictionary.split(features, parameters), parameters.seed
    own = patch_dictionary.shared(features, parameters)
    rivals = {
        "reseeded": patch_dictionary.train(own.seen, seed + 1),
        "twin": patch_dictionary.train(gaussian_twin(own.seen, seed), seed + 2),
        "halved": patch_dictionary.train(own.seen, seed, patch_dictionary.EPOCHS // 2),
    }
    cosines = [nearest_cosines(own.autoencoder.atoms, rivals[name].atoms) for name in RIVALS]
    arrays = {"cosines": torch.stack(cosines, dim=1)}
    untrained = patch_dictionary.learn(Layer(scrambled(own.layer.model)), fitting, seed)
    judged = judge(own, scored, rivals), judge(untrained, scored)
    for model, (found, codes) in zip(MODELS, judged, strict=True):
        arrays |= {f"{model}/{name}": values for name, values in found.items()}
        shown = torch.cat([codes.clearest()] * (model == "trained") + [codes.drawn()])
        arrays |= examples(model, codes, shown, scored, own.layer.model.encoder)
    about = own.about(fitting=len(fitting)) | {"credits": credits(scored, arrays)}
    return Recording({}, about, arrays)


# The five trainings take about as long as two passes for each image.
RECIPES = {
    "dictionary": Recipe(
        record, "dictionary", DECIDED_BY, 4, IMAGES, result=Judged, few=FEW, on_vit_s=True
    )
}
