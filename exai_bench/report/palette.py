"""One colour and marker for each model and explainer, from colour-blind-safe sets (Paul Tol's; Okabe and Ito's)."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle

MODEL_COLOURS = {
    "rf": "#117733",
    "ada": "#999933",
    "dnn": "#332288",
    "knn": "#88ccee",
    "lgbm": "#44aa99",
    "mlp": "#cc6677",
    "svm": "#882255",
    "cnn": "#ddcc77",
}
EXPLAINER_COLOURS = {
    "shap": "#0072b2",
    "lime": "#d55e00",
    "kernel-shap": "#009e73",
    "shap-defaults": "#56b4e9",
    "lime-defaults": "#e69f00",
    "random": "#555555",
}
SPARE_COLOURS = ("#aa4499", "#000000", "#ee8866", "#6699cc", "#997700")
MARKERS = {  # outlines around the origin, y upwards
    "square": ((-0.8, -0.8), (0.8, -0.8), (0.8, 0.8), (-0.8, 0.8)),
    "up": ((-1.1, -0.8), (1.1, -0.8), (0, 1.1)),
    "diamond": ((-1.1, 0), (0, -1.1), (1.1, 0), (0, 1.1)),
    "down": ((-1.1, 0.8), (1.1, 0.8), (0, -1.1)),
    "hexagon": ((1, 0), (0.5, 0.87), (-0.5, 0.87), (-1, 0), (-0.5, -0.87), (0.5, -0.87)),
    "right": ((-0.8, -1.1), (-0.8, 1.1), (1.1, 0)),
    "bow": ((-1, -1), (1, 1), (1, -1), (-1, 1)),
    "left": ((0.8, -1.1), (0.8, 1.1), (-1.1, 0)),
}
DARKEST = (38, 54, 84)


@dataclass(frozen=True)
class Style:
    label: str
    colour: str
    marker: str | None = None
    dashed: bool = False


CONTROL = Style("control (random)", "#888888", dashed=True)


def styles(names: Iterable[str], built_in: dict[str, str]) -> dict[str, Style]:
    """In the order of display: built-in names, whose style is the same in every run, and then the user's own."""
    present = set(names)
    colours = built_in | dict(zip(sorted(present - built_in.keys()), cycle(SPARE_COLOURS)))
    return {
        name: Style(name, colours[name], marker) for name, marker in zip(colours, cycle(MARKERS)) if name in present
    }


def shade(share: float) -> tuple[str, str]:
    """A heatmap's background from white at 0 to dark at 1, and the ink that shows on it."""
    background = "#" + "".join(f"{round(255 + (dark - 255) * min(share, 1)):02x}" for dark in DARKEST)
    return background, "#ffffff" if share > 0.6 else "#000000"
