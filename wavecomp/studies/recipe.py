"""What makes a recorded run, which parameters decide it, and what it costs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from wavecomp.errors import InputError
from wavecomp.parameters import Parameters
from wavecomp.store.features import Features
from wavecomp.store.recorded import Recording
from wavecomp.studies.results import Arrays, Result

ENCODED = ("data", "model", "precision", "mode", "limit")
FITTED = (*ENCODED, "seed", "target", "holdout")
BY_DEPTH = (*ENCODED, "wavelet", "level")
# For `same_with`. Haar's filter never reaches past the edge of our images.
HAAR_ONLY = ("mode",)

# Some images, and the names of their quantities in the cache.
Stored = list[tuple[Features, list[str]]]


@dataclass(frozen=True)
class Recipe:
    """`make` is given the images' `Features`, or a `Dataset` if it trains `networks`.

    It takes about `passes` through the model for each of `images`, or of all. One that no
    parameter decides checks the paper, and so belongs to the default model and images. One that
    `needs_imagenet` is never remade by a chapter. `on_vit_s` says that ViT-S stands in for the
    default model. `result` gives the recorded arrays their names.

    A chapter remakes it on a `few` images, unless the reader asks for more. `same_with` lists the
    changes that leave the result as it is, as "NAME" or "NAME=VALUE". If only some arrays depend
    on the parameters, `make_part` makes just those.
    """

    make: Callable[[Any, Parameters], Recording]
    file: str
    decided_by: tuple[str, ...] = ()
    passes: int = 0
    images: int | None = None
    networks: int = 0
    needs_imagenet: bool = False
    on_vit_s: bool = False
    result: Callable[[Arrays], Any] = Result
    few: int = 8
    same_with: tuple[str, ...] = ()
    make_part: Callable[[Any, Parameters], Recording] | None = None


def module_names() -> list[str]:
    return [module.name for module in iter_modules(import_module("wavecomp.studies").__path__)]


@cache
def recipes() -> dict[str, Recipe]:
    """Every study's `RECIPES`. Those that share a file are run in their study's order."""
    return _gathered("RECIPES")


def shipped_features() -> dict[str, Callable[[Features, Parameters], Stored]]:
    """Every study's `FEATURES_TO_SHIP`. Each fills the cache, and says what of it to ship."""
    return _gathered("FEATURES_TO_SHIP")


def _gathered(table: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for module in module_names():
        own = vars(import_module(f"wavecomp.studies.{module}")).get(table, {})
        if taken := sorted(own.keys() & found.keys()):
            raise InputError(f"The study {module} has a name that another has: {taken[0]}.")
        found |= own
    return found
