"""Generated pictures of circles, squares and triangles, with their true boxes."""

from __future__ import annotations

import math
import random

import numpy as np
from PIL import Image, ImageDraw

NAMES = ("circle", "square", "triangle")

Box = tuple[float, float, float, float]
Colour = tuple[int, int, int]


def random_colour(rng: random.Random) -> Colour:
    return rng.randrange(256), rng.randrange(256), rng.randrange(256)


def background(rng: random.Random, width: int, height: int) -> Image.Image:
    """Soft clouds of one colour, crossed by thin lines that are not objects."""
    noise = np.random.default_rng(rng.getrandbits(32)).normal(0, 22, (4, 5, 3))
    coarse = np.clip(noise + random_colour(rng), 0, 255).astype(np.uint8)
    picture = Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(picture)
    for _ in range(rng.randrange(5)):
        ends = [(rng.uniform(0, width), rng.uniform(0, height)) for _ in range(2)]
        draw.line(ends, fill=random_colour(rng), width=max(1, max(width, height) // 250))
    return picture


def outline(
    label: int, x: float, y: float, radius: float, turn: float
) -> list[tuple[float, float]]:
    corners = (48, 4, 3)[label]
    angles = (turn + 2 * math.pi * i / corners for i in range(corners))
    return [(x + radius * math.cos(a), y + radius * math.sin(a)) for a in angles]


def scene(rng: random.Random, width: int, height: int) -> tuple[Image.Image, list[tuple[int, Box]]]:
    """A picture, and the class and corners of each shape in it."""
    scale = 2  # drawn larger and reduced, for smooth edges
    picture = background(rng, width * scale, height * scale)
    draw = ImageDraw.Draw(picture)
    placed: list[tuple[float, float, float]] = []
    shapes: list[tuple[int, Box]] = []
    for _ in range(rng.randint(3, 12)):
        radius = min(max(width, height) * 0.05 * 4 ** rng.random(), min(width, height) * 0.45)
        x, y = rng.uniform(radius, width - radius), rng.uniform(radius, height - radius)
        colour = random_colour(rng)
        behind = np.array(picture.getpixel((int(x * scale), int(y * scale))))
        crowded = any(math.hypot(x - u, y - v) < 0.85 * (radius + r) for u, v, r in placed)
        if crowded or np.abs(behind - colour).sum() < 150:
            continue
        label = rng.randrange(len(NAMES))
        points = outline(label, x, y, radius, rng.uniform(0, 2 * math.pi))
        draw.polygon([(u * scale, v * scale) for u, v in points], fill=colour)
        xs, ys = zip(*points, strict=True)
        placed.append((x, y, radius))
        shapes.append((label, (min(xs), min(ys), max(xs), max(ys))))
    return picture.reduce(scale), shapes
