"""Part of each recorded run of Part V, remade with today's code. Some were made in bfloat16."""

from functools import partial

import pytest
import torch

import wavecomp
from wavecomp.data import tasks
from wavecomp.data.photos import photo_set
from wavecomp.data.samples import sample_image
from wavecomp.models.unrolled import Unrolled
from wavecomp.parameters import Parameters
from wavecomp.parts.views import ORIGINAL, band_views
from wavecomp.store.features import Features
from wavecomp.store.recorded import load_recording
from wavecomp.studies import by_design, decoding, gradients, holding, patching
from wavecomp.studies.sampling import donor, sample_and_others

BANDS = band_views("haar", 1)


@pytest.fixture
def first(vit_b, photos_on_disk):
    """The model, the sample's first image, and that image's donor."""
    sample, others = sample_and_others(Features.open(vit_b, photo_set()), Parameters())
    x = vit_b.preprocessing(sample.images.files[0].picture())[None]
    return Unrolled(vit_b), x, donor(x, others)


def near(found, recorded, tolerance):
    torch.testing.assert_close(found.float(), recorded, atol=tolerance, rtol=0.1)


def test_patching(first):
    (model, x, other), recorded = first, load_recording("patching").arrays
    run = partial(wavecomp.patch, x, patching.blur_view("haar", 2).apply, model, prepared=True)
    effects = run(blocks=11, others=other, controls=["foreign", "borrowed"]).values
    near(
        torch.cat([effects[kind] for kind in patching.KINDS]), recorded["blocks"][0, ..., 10], 0.15
    )
    near(effects["direct"][0], -recorded["direct"][0, ..., 10].diff(dim=0)[0], 0.1)
    tokens = run(by="token", blocks=[1, 11], controls=False).values["restored"]
    near(tokens.view(2, 2).T, recorded["stream"][0][:, [0, 10]], 0.15)


@pytest.mark.exhaustive
def test_patching_controls(first):
    (model, x, other), recorded = first, load_recording("patching_controls").arrays
    found = patching.measure_other_gaps(model, x, other)
    found |= patching.measure_first_block(model, x, patching.blur_view("haar", 2).apply(x))
    for name, values in found.items():
        near(values, recorded[name][0], 0.02)


@pytest.mark.exhaustive
def test_holding_controls(first):
    (model, x, other), recorded = first, load_recording("holding_controls").arrays
    whole, *blind = holding.blind_features(model, x, other, BANDS)
    near((torch.stack(blind) - whole).norm(dim=1) / whole.norm(), recorded["error"][0, :3], 0)
    scrambled = gradients.scrambled(model)
    inputs = torch.cat([x, *(view.apply(x) for view in BANDS), 0 * x])
    runs = scrambled.features(scrambled.embed(inputs))
    error = (holding.corrected(runs[1:]) - runs[0]).norm() / runs[0].norm()
    near(error, recorded["free_error"][0, 1, 0], 0)


def test_holding(first):
    (model, x, _), recorded = first, load_recording("holding").arrays
    whole, values = holding.nonlinear_values(model, x)
    tokens = model.embed(torch.cat([*(view.apply(x) for view in BANDS), 0 * x]))
    summed = holding.corrected(model.features(tokens, held=holding.only(values, "AG")))
    error = (summed - whole).norm() / whole.norm()
    near(error, 10 ** recorded["log_error"][0, holding.HELD.index("AG")], 0.02)


def test_holdings_constant(vit_b):
    """With nothing held, the sum and its constant follow from the shipped features."""
    sample, _ = sample_and_others(Features.open(vit_b, photo_set()), Parameters())
    whole, *bands = vit_b.normalise(sample.pooled([ORIGINAL, *BANDS])).unbind(dim=1)
    blank = vit_b.normalise(vit_b.pooled(torch.zeros(1, 3, 224, 224))).expand_as(whole)
    sums = torch.stack([holding.corrected(torch.stack([*bands, blank])), bands[0]], dim=1)
    errors = (holding.without_constant(sums, whole) - whole[:, None]).norm(dim=2)
    recorded = load_recording("holding").arrays["centred_error"][:, [0, -1]]
    near(errors / whole.norm(dim=1, keepdim=True), recorded, 0.02)


@pytest.mark.exhaustive
def test_attribution_and_maps(first, vit_b):
    (model, x, _), recorded = first, load_recording("attribution").arrays
    worth = gradients.worth_for(model, x)
    gradient = gradients.mean_gradient(worth, x, gradients.STEPS, gradients.offset_for(x))
    near(gradients.credit_maps(gradient, x, BANDS).sum(dim=(1, 2)), recorded["credit"][0], 0.5)
    x, maps = vit_b.preprocessing(sample_image("coffee"))[None], load_recording("maps").arrays
    total = gradients.worth_for(model, x)(torch.cat([0 * x, x])).diff()[0]
    near(total, maps["totals"][0], 0.01)
    near(total, maps["maps"][0].sum(), 0.1)


def test_decoding(first, vit_b):
    recorded = load_recording("decoding")
    tokens, layer = decoding.versions(vit_b, first[1], BANDS[1:3]), recorded.provenance["layer"]
    found = decoding.steering(vit_b, tokens, layer, recorded.arrays["shift"])
    for name in ("moved", "aligned"):
        near(found[name][:2], recorded.arrays[name][0, :2], 1e-4)


@pytest.mark.exhaustive
def test_designs():
    remade = by_design.checkpoint(Parameters(device="cpu"))
    near(remade[:, :-1], load_recording("designs").arrays["checkpoint"][:, :-1], 0.02)


def test_design_controls():
    recorded, device = load_recording("design_controls").arrays, torch.device("cpu")
    remade = by_design.untrained(tasks.generated("sum", 1), device, 1)
    near(remade[:, :-1], recorded["sum"][1, :, :-1], 0.01)
