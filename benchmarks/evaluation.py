"""`graft eval` beside pycocotools, and its memory as the pictures grow tenfold."""

from __future__ import annotations

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from harness import GRAFT, ROOT, metered, processor

SHAPES = ROOT / "examples/shapes"
PYCOCOTOOLS = """import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO(sys.argv[2])
run = COCOeval(truth, truth.loadRes(sys.argv[1]), "bbox")
run.evaluate(); run.accumulate(); run.summarize()
print(run.stats[0])"""


def write_case(folder: Path, pictures: int) -> tuple[Path, Path]:
    """Like COCO: 80 classes and 7 labels in a picture. A fifth of its 100 results are near one."""
    rng = np.random.default_rng(0)
    labels: list[dict[str, Any]] = []
    results: list[dict[str, Any]] = []
    for picture in range(pictures):
        boxes = rng.uniform([0, 0, 10, 10], [400, 300, 200, 150], (100, 4))
        classes = rng.choice(rng.integers(1, 81, 12), 100)
        for box, category in zip(boxes[:7].round(2).tolist(), classes.tolist(), strict=False):
            ids = {"id": len(labels) + 1, "image_id": picture, "category_id": category}
            labels.append(ids | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0})
        near = rng.integers(7, size=20)
        boxes[:20], classes[:20] = np.abs(boxes[near] + rng.normal(0, 5, (20, 4))), classes[near]
        scores = rng.random(100) ** np.repeat([1, 6], [20, 80])
        rows = zip(classes.tolist(), boxes.round(3).tolist(), scores.round(5).tolist(), strict=True)
        results += [
            {"image_id": picture, "category_id": c, "bbox": box, "score": s} for c, box, s in rows
        ]
    truth = {
        "info": {},
        "images": [{"id": i, "width": 640, "height": 480} for i in range(pictures)],
        "categories": [{"id": i, "name": f"kind {i}"} for i in range(1, 81)],
        "annotations": labels,
    }
    (folder / "results.json").write_text(json.dumps(results))
    (folder / "truth.json").write_text(json.dumps(truth))
    return folder / "results.json", folder / "truth.json"


def scoring(folder: Path) -> None:
    print("| Pictures | Graft | pycocotools | Ratio | With a second model |\n|---|---|---|---|---|")
    for pictures in 5000, 50000:
        results, truth = write_case(folder, pictures)
        ours = [GRAFT, "eval", results, "--data", truth, "--threads", 1, "--json"]
        runs, peers = [], []
        for turn in range(3):
            runs.append(metered(*ours))
            if turn == 0 or pictures == 5000:
                peers.append(metered(sys.executable, "-c", PYCOCOTOOLS, results, truth))
        found = json.loads(runs[0][2])["models"][0]["metrics"]["map50_95"]
        if abs(found - float(peers[0][2].split()[-1])) > 1e-6:
            sys.exit("error: the two disagree")
        seconds, peer = (statistics.median(x[0] for x in all) for all in (runs, peers))
        both = metered(*ours[:3], *ours[2:])[0]
        print(
            f"| {pictures:,} | {seconds:.2f} s, {runs[0][1] / 1e6:.0f} MB "
            f"| {peer:.0f} s, {peers[0][1] / 1e6:,.0f} MB | {peer / seconds:.0f}x | {both:.1f} s |",
            flush=True,
        )


def memory(folder: Path) -> None:
    """The demo's detector on links to its pictures, with YOLO labels."""
    print("\n| Pictures | Time | Peak memory |\n|---|---|---|")
    truth = json.loads((SHAPES / "truth.json").read_text())
    names = (SHAPES / "names.txt").read_text().split()
    scenes = []
    for name, rows in truth.items():
        size = np.tile(Image.open(SHAPES / "pictures" / name).size, 2)
        corners = [np.reshape(row["box"], (2, 2)) for row in rows]
        boxes = [np.r_[x.mean(0), x[1] - x[0]] / size for x in corners]
        lines = [
            " ".join(map(str, [names.index(row["name"]), *box]))
            for row, box in zip(rows, boxes, strict=True)
        ]
        scenes.append((SHAPES / "pictures" / name, "\n".join(lines)))
    for part in "images", "labels":
        (folder / part).mkdir()
    for first, count in (0, 5000), (5000, 50000):
        for i in range(first, count):
            picture, text = scenes[i % len(scenes)]
            (folder / f"images/{i}.jpg").symlink_to(picture)
            (folder / f"labels/{i}.txt").write_text(text)
        seconds, peak, _ = metered(GRAFT, "eval", SHAPES / "shapes.onnx", "--data", folder)
        print(f"| {count:,} | {seconds:.0f} s | {peak / 1e6:.0f} MB |", flush=True)


def main() -> None:
    print(f"{processor()}\n")
    for part in scoring, memory:
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))


if __name__ == "__main__":
    main()
