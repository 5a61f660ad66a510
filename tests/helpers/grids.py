"""A few cases out of each test's grid of parameters."""

import zlib


def with_first_seeds(items, count):
    seeds = {}
    for item in items:
        seed = getattr(item, "callspec", None) and item.callspec.params.get("seed")
        known = seeds.setdefault((item.path, item.originalname), set())
        if len(known) < count or seed in known:
            known.add(seed)
            yield item


def axis_values(item):
    """A case's place on each axis: one for each `parametrize`, and one for each fixture."""
    left = dict(item.callspec.params)
    values = set()
    for mark in item.iter_markers("parametrize"):
        names = mark.args[0].split(",") if isinstance(mark.args[0], str) else mark.args[0]
        values.add(tuple((name, id(left.pop(name.strip()))) for name in names))
    return values | {(name, id(value)) for name, value in left.items()}


def covering_cases(items, seeds):
    """Every value of every axis is in one of them, but for the later seeds of a random test. The
    choice is the same in each process."""
    kept, seen = set(), {}
    for item in sorted(with_first_seeds(items, seeds), key=lambda x: zlib.crc32(x.nodeid.encode())):
        values = axis_values(item) if hasattr(item, "callspec") else {None}
        covered = seen.setdefault((item.path, item.originalname), set())
        if not values <= covered:
            kept.add(item)
            covered |= values
    return kept
