"""Pictures of coloured shapes, whose content is known exactly."""

import dataclasses
import math
import random

from PIL import Image, ImageDraw

# Far apart, so that even a backbone with random weights tells them from one another.
COLOURS = {
    "red": (220, 35, 35),
    "green": (30, 170, 60),
    "blue": (35, 70, 220),
    "yellow": (245, 220, 40),
    "white": (245, 245, 245),
    "black": (20, 20, 20),
}
SHAPES = ("circle", "square", "triangle")


@dataclasses.dataclass(frozen=True)
class Shape:
    name: str
    colour: str
    box: tuple[int, int, int, int]  # x0, y0, x1, y1 in pixels; x1 and y1 lie just outside.


@dataclasses.dataclass(frozen=True)
class DrawnScene:
    image: Image.Image
    background: str
    shapes: tuple[Shape, ...]


def draw_scene(rng: random.Random, shapes: int = 1, size: int = 64) -> DrawnScene:
    """Draws up to five shapes on a plain square. No two share a colour or overlap."""
    background, *colours = rng.sample(list(COLOURS), shapes + 1)
    image = Image.new("RGB", (size, size), COLOURS[background])
    pen = ImageDraw.Draw(image)
    across = math.ceil(math.sqrt(shapes))
    cell = size // across
    drawn = []
    for colour, place in zip(colours, rng.sample(range(across**2), shapes), strict=True):
        name = rng.choice(SHAPES)
        side = round(cell * rng.uniform(0.6, 0.75))
        left = place % across * cell + rng.randint(1, cell - side - 1)
        top = place // across * cell + rng.randint(1, cell - side - 1)
        right, bottom = left + side - 1, top + side - 1
        if name == "triangle":
            pen.polygon([(left, bottom), (right, bottom), (left + side // 2, top)], COLOURS[colour])
        else:
            draw = pen.ellipse if name == "circle" else pen.rectangle
            draw((left, top, right, bottom), COLOURS[colour])
        drawn.append(Shape(name, colour, (left, top, right + 1, bottom + 1)))
    return DrawnScene(image, background, tuple(drawn))
