"""Colours that readers with any colour vision tell apart, on light and on dark grounds."""

#: Text and lines in still figures. In HTML it gives way to the colour of the text around.
INK = "#1f2328"
GREY = "#8b9098"

#: Okabe and Ito's palette, less its black and its yellow, each of which vanishes on one of the grounds.
BLUE, ORANGE, GREEN, PINK, SKY, VERMILION = CATEGORIES = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
)

#: Viridis, less its darkest fifth. Lightness rises steadily along it.
RAMP = ("#414487", "#355f8d", "#2a788e", "#21918c", "#22a884", "#44bf70", "#7ad151", "#bddf26", "#fde725")

#: Each kind of dependence has a colour and, so that colour is never the only sign, a pattern of dashes.
DEPENDENCES = {"flow": (GREY, ()), "anti": (SKY, (4, 2)), "output": (PINK, (1, 2)), "broken": (VERMILION, ())}


def category(number: int) -> str:
    return CATEGORIES[number % len(CATEGORIES)]


def shade(fraction: float) -> str:
    """The colour this far along the ramp."""
    position = fraction * (len(RAMP) - 1)
    step = min(int(position), len(RAMP) - 2)
    start, end = (bytes.fromhex(colour[1:]) for colour in RAMP[step : step + 2])
    return "#" + bytes(round(a + (b - a) * (position - step)) for a, b in zip(start, end)).hex()
