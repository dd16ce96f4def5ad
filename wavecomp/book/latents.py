"""The larger figures of chapter 18."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from textwrap import fill

import torch.nn.functional as F
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.patches import Rectangle
from torch import Tensor

from wavecomp.book.page import Markup
from wavecomp.book.recordings import Shown
from wavecomp.display import plots
from wavecomp.display.tables import PLAIN_TEXT
from wavecomp.studies.latent_examples import DRAWN, STRONGEST

# In points. Enough to be read on a phone, where a figure is half as wide.
LARGE = 13
_HEADING, _ROW = 0.58, 1.24


def plane(axes: Axes, title: str, reach: float = 1.5) -> None:
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", xticks=[], yticks=[])
    axes.set_title(title, fontsize=LARGE)
    axes.spines[:].set(visible=True, color="#cccccc")


def arrows(axes: Axes, rows: Tensor, colour: str, *, numbered: bool = False) -> None:
    """Draw (n, 2) vectors from the origin. One that is next to zero gets no arrow."""
    style = {"arrowstyle": "-|>", "color": colour, "lw": 2.2, "shrinkA": 0, "shrinkB": 0}
    for number, row in enumerate(rows, start=1):
        if row.norm() > 0.1:
            axes.annotate("", row.tolist(), (0, 0), arrowprops=style)
            if numbered:
                x, y = (row + 0.17 * F.normalize(row, dim=0)).tolist()
                axes.text(x, y, str(number), ha="center", va="center", fontsize=LARGE)


def enlarge(axes: Axes) -> None:
    axes.tick_params(labelsize=LARGE - 1)
    for text in (axes.title, axes.xaxis.label, axes.yaxis.label):
        text.set_fontsize(LARGE)


def gallery(recording: Shown, name: str, groups: Mapping[str, Sequence[int]]) -> None:
    """Under each heading, these rows of a gallery. A photo has its author's name beneath it.

    All is drawn in one axes, with a crop's side as the unit, since laying out many is slow.
    """
    found, credits = recording.result, recording.provenance["credits"]
    shown, crops, sources = (f(gallery=name) for f in (found.shown, found.crops, found.sources))
    lefts = [1.06 * column + 0.2 * (column >= STRONGEST) for column in range(STRONGEST + DRAWN)]
    height, width = sum(_HEADING + _ROW * len(rows) for rows in groups.values()), lefts[-1] + 1.3
    figure = plots.figure(plots.WIDTH * height / width)
    figure.set_layout_engine("none")
    axes, top = figure.add_axes((0, 0, 1, 1)), 0.0
    for heading, rows in groups.items():
        axes.text(0, top + 0.25, heading, fontsize=LARGE, weight="bold")
        for column, title in [(0, "Strongest patches"), (STRONGEST, "Others, at random")]:
            axes.text(lefts[column], top + 0.5, title, fontsize=LARGE - 1)
        top += _HEADING
        for row in rows:
            label = f"{shown[row]}"
            axes.text(-0.05, top + 0.5, label, fontsize=LARGE, rotation=90, ha="right", va="center")
            for left, crop, source in zip(lefts, crops[row], sources[row].tolist(), strict=True):
                if source >= 0:
                    _draw_crop(axes, crop, left, top, credits[str(source)][0])
            top += _ROW
    axes.set(xlim=(-0.3, width - 0.3), ylim=(height, 0))
    axes.axis("off")


def _draw_crop(axes: Axes, crop: Tensor, left: float, top: float, author: str) -> None:
    axes.imshow(crop.numpy(), extent=(left, left + 1, top + 1, top), interpolation="bicubic")
    corner = left + 1 / 3, top + 1 / 3
    axes.add_patch(Rectangle(corner, 1 / 3, 1 / 3, fill=False, ec="#ffdd00", lw=1.2))
    name = _drawable(author)
    axes.text(left + 0.5, top + 1.02, name, fontsize=6, ha="center", va="top", parse_math=False)


def credits(recording: Shown, name: str) -> Markup:
    """Where each picture of a gallery comes from, row by row."""
    found, known, rows, text = recording.result, recording.provenance["credits"], "", ""
    for latent, sources in zip(found.shown(gallery=name), found.sources(gallery=name), strict=True):
        each = [known[str(source)] for source in sources.tolist() if source >= 0]
        rows += f"<li>Latent {latent}: {'; '.join(map(_credit, each))}</li>"
        text += f"Latent {latent}: {'; '.join(credit[0] for credit in each)}\n"
    opening = f'<details class="{PLAIN_TEXT}"><summary>The pictures’ sources</summary>'
    return Markup(f"{opening}<p>All are cropped and resized.</p><ul>{rows}</ul></details>", text)


def _credit(credit: Sequence[str]) -> str:
    name, *links = map(escape, credit)
    return f'<a href="{links[1]}">{name}</a>, <a href="{links[0]}">CC BY 2.0</a>' if links else name


def _drawable(name: str) -> str:
    """On two short lines, and without what the font lacks. `credits` has the name in full."""
    letters = get_font(findfont(FontProperties())).get_charmap()
    kept = "".join(letter if ord(letter) in letters else "…" for letter in name)
    kept = re.sub(r"…[…\s]*…", "…", kept)
    return fill(kept, 19, max_lines=2, placeholder="…") if kept != "…" else "(see the credits)"
