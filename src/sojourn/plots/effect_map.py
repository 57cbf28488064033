"""A heat map of the effects."""

import numpy as np
from matplotlib import colormaps

from sojourn.plots.canvas import FONT, INK, PALE, Canvas, inches, literal
from sojourn.plots.effects import Effect, bin_of, scale_name, short, strongest, weight_of
from sojourn.results.summary import title_of

_MOST_IDLE_ROWS = 30  # a longer map leaves out the terms that are 0 everywhere
_MOST_WRITTEN_CELLS = 160


def effect_map(canvas: Canvas, rows: list[Effect], is_ratio: bool) -> None:
    """Terms down, and outcomes, transitions or bins across. A term that does not vary fills all the bins."""
    bins = list(dict.fromkeys(filter(None, map(bin_of, rows)))) or [""]
    cells = {
        (row["term"], f"{title_of(row)} {bin}".strip()): row
        for row in rows
        for bin in ([bin_of(row)] if bin_of(row) else bins)
    }
    terms, columns = ({name: i for i, name in enumerate(dict.fromkeys(names))} for names in zip(*cells, strict=True))
    values, weights = np.full((len(terms), len(columns)), np.nan), np.zeros((len(terms), len(columns)))
    is_lost = np.zeros(values.shape, bool)
    for (term, column), row in cells.items():
        at = terms[term], columns[column]
        values[at], weights[at], is_lost[at] = row["estimate"], weight_of(row), row["estimate"] is None
    down, is_used = strongest(weights.max(axis=1)), (weights + is_lost).max(axis=1) > 0
    if len(terms) > _MOST_IDLE_ROWS and is_used[down].any():
        down = down[is_used[down]]
    across = strongest(weights[down].max(axis=0))
    for kept, whole, noun in ((down, terms, "terms"), (across, columns, "columns")):
        if len(kept) < len(whole):
            canvas.remark(f"The {len(kept):,} strongest of {len(whole):,} {noun} are shown.")
    values, is_lost = values[np.ix_(down, across)], is_lost[np.ix_(down, across)]
    if (np.isnan(values) & ~is_lost).any():
        canvas.remark("Grey: not in the model.")
    if is_lost.any():
        canvas.remark("?: the data cannot determine it.")

    is_written = values.size <= _MOST_WRITTEN_CELLS and len(across) <= 12
    width, height = (0.5 if is_ratio else 0.7, 0.28) if is_written else (max(0.15, 2 / len(across)), 0.15)
    left, top = ([literal(name) for name in np.array(list(n))[i]] for n, i in ((terms, down), (columns, across)))
    width = max(width, inches(top) + 0.1) if (inches(top) + 0.1) * len(top) < 5 else width
    is_level = inches(top) < width
    size = (
        max(inches(left) + width * len(across), 2.5) + 1.5,
        max(height * len(down), 1.4) + 0.5 + (0.2 if is_level else inches(top)),
    )
    (ax,) = canvas.panels(1, size)
    sizes = np.abs(values[np.nan_to_num(values) != 0])
    reach = float(np.quantile(sizes, 0.98, method="higher")) if len(sizes) else 1.0
    colours = colormaps["RdBu_r"].with_extremes(bad=PALE)
    image = ax.imshow(values, cmap=colours, vmin=-reach, vmax=reach, aspect="auto", interpolation="none")
    font = FONT if is_written else FONT - 1
    ax.set_yticks(range(len(left)), left, fontsize=font)
    ax.set_xticks(range(len(top)), top, fontsize=font, rotation=0 if is_level else 90)
    ax.xaxis.tick_top()
    ax.tick_params(length=0)
    if values.size > 1_000:  # lines for the eye to follow to the names
        ax.hlines(np.arange(4.5, len(down) - 1, 5), -0.5, len(across) - 0.5, color="white", linewidth=0.8)
        ax.vlines(np.arange(4.5, len(across) - 1, 5), -0.5, len(down) - 0.5, color="white", linewidth=0.8)
    ax.spines[:].set_visible(False)
    for i, j in np.argwhere(is_lost | (is_written & (np.nan_to_num(values) != 0))):
        text = "?" if is_lost[i, j] else short(np.exp(min(values[i, j], 700))) if is_ratio else f"{values[i, j]:.2g}"
        colour = "white" if abs(values[i, j]) > 0.55 * reach else INK
        ax.text(j, i, text, ha="center", va="center", fontsize=FONT - 1, color=colour)
    tall = min(1.0, 2.0 / (height * len(down)))
    wide = 0.14 / (size[0] - inches(left) - 1.5)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1 + wide, 1 - tall, wide, tall)))
    ticks = reach * np.linspace(-1, 1, 5)
    shown = np.array([float(f"{value:.2g}") for value in (np.exp(ticks.clip(-700, 700)) if is_ratio else ticks)])
    bar.set_ticks((np.log(shown) if is_ratio else shown).clip(-reach, reach).tolist(), labels=[f"{v:g}" for v in shown])
    bar.ax.tick_params(labelsize=FONT - 1)
    bar.set_label(scale_name(is_ratio), fontsize=FONT)
