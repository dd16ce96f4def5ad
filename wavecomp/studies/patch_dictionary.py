"""A sparse autoencoder for the patch tokens of a ViT's middle layer, which chapter 18 studies."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from wavecomp.data.imageset import ImageFile, ImageSet
from wavecomp.errors import InputError
from wavecomp.models.encoder import Encoder
from wavecomp.models.unrolled import Unrolled
from wavecomp.parameters import Parameters
from wavecomp.stats.folds import check_count
from wavecomp.stats.scores import divergence
from wavecomp.store.features import Features
from wavecomp.store.loading import load_batches
from wavecomp.store.provenance import provenance
from wavecomp.studies.results import Arrays
from wavecomp.studies.stand_ins import smaller
from wavecomp.whitebox import autoencoder
from wavecomp.whitebox.autoencoder import Autoencoder

IMAGES, FEW = 1000, 40
LATENTS, ACTIVE, EPOCHS, RATE = 1024, 32, 10, 2e-3
_TOKENS_FOR_A_LATENT, _FEWEST_STEPS = 16, 40


@dataclass(frozen=True)
class Layer:
    """The tokens that leave a model's middle block. They are handed over on the CPU."""

    model: Unrolled

    @property
    def number(self) -> int:
        return (self.model.depth + 1) // 2

    @torch.no_grad()
    def tokens(self, x: Tensor) -> Tensor:
        site = self.number, "output"
        return self.model.read(x, [site])[site].float().cpu()

    def patches(self, x: Tensor) -> Tensor:
        return self.model.encoder.patch_tokens(self.tokens(x))

    def logits(self, tokens: Tensor, patches: Tensor | None = None) -> Tensor:
        """Run the later blocks on `tokens`, with `patches` in place of their patch tokens."""
        encoder = self.model.encoder
        if patches is not None:
            tokens = torch.cat([tokens[:, : -patches.shape[1]], patches], dim=1)
        return encoder.head(encoder.normalise(encoder.resume(tokens, self.number)))

    def batches(self, files: Sequence[ImageFile], *, quiet: bool = False) -> Iterator[Tensor]:
        encoder, sources = self.model.encoder, [file.source or file.path for file in files]
        delay = math.inf if quiet else 2
        with tqdm(
            desc="Encoding", total=len(files), unit="image", delay=delay, mininterval=1
        ) as bar:
            for batch in load_batches(sources, encoder, min(encoder.batch_size, 16)):
                yield batch.images
                bar.update(len(batch.rows))


@dataclass(frozen=True)
class Dictionary:
    """`seen` has the training tokens less `centre`, at unit length so that each counts equally."""

    layer: Layer
    centre: Tensor
    seen: Tensor
    autoencoder: Autoencoder

    def about(self, **counts: int) -> dict[str, Any]:
        """For a recording's provenance."""
        (latents, width), tokens = self.autoencoder.atoms.shape, len(self.seen)
        sizes = {"block": self.layer.number, "width": width, "tokens": tokens}
        sizes |= {"latents": latents, "active": self.autoencoder.active}
        return provenance(self.layer.model.encoder) | {"sizes": sizes | counts}


def split(features: Features, parameters: Parameters) -> tuple[ImageSet, ImageSet]:
    """Three fifths of a sample to fit and choose on, and the rest to score."""
    both = features.images.sample(parameters.limit or IMAGES, parameters.seed)
    check_count(len(both))
    both.on_disk(both.files)
    scored = both.sample(2 * len(both) // 5, parameters.seed)
    return replace(both, files=tuple(f for f in both.files if f not in scored.files)), scored


def train(seen: Tensor, seed: int, epochs: int = EPOCHS) -> Autoencoder:
    """A narrow model or a small sample gets a smaller dictionary, and fewer steps."""
    count, width = seen.shape
    active = min(ACTIVE, max(1, width // 8))
    latents = min(LATENTS, 8 * width, max(4 * active, count // _TOKENS_FOR_A_LATENT))
    steps = max(_FEWEST_STEPS, epochs * count // autoencoder.BATCH)
    return autoencoder.train(seen, latents, active, steps=steps, rate=RATE, seed=seed)


def learn(layer: Layer, images: ImageSet, seed: int) -> Dictionary:
    tokens = torch.cat([layer.patches(x).flatten(0, 1) for x in layer.batches(images.files)])
    centre = tokens.mean(dim=0)
    seen = F.normalize(tokens.sub_(centre), dim=1, out=tokens)
    return Dictionary(layer, centre, seen, train(seen, seed))


def shared(features: Features, parameters: Parameters) -> Dictionary:
    """The dictionary of `split`'s fitting images, which is trained once for all the studies."""
    encoder = smaller(features, parameters).encoder
    if not encoder.is_vit:
        raise InputError(f"This needs a ViT's patch tokens, and {encoder.checkpoint.name} is none.")
    return _learned(encoder, split(features, parameters)[0], parameters.seed)


@lru_cache(maxsize=1)
def _learned(encoder: Encoder, fitting: ImageSet, seed: int) -> Dictionary:
    return learn(Layer(Unrolled(encoder)), fitting, seed)


def against(wanted: Tensor, runs: Sequence[Tensor]) -> Arrays:
    """How near each run's logits come to `wanted`, each (images, runs)."""
    return {
        "divergence": torch.stack([divergence(wanted, run) for run in runs], dim=1),
        "agrees": torch.stack([wanted.argmax(1) == run.argmax(1) for run in runs], dim=1),
    }


def joined(batches: Sequence[Arrays]) -> Arrays:
    return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}
