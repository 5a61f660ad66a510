"""The source keeps to the rows of docs/architecture.md."""

import re

from helpers.product import ROOT


def rows():
    """For each folder or header of the table, its height."""
    section = (ROOT / "docs/architecture.md").read_text().split("## Folders")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    return {
        name: -row
        for row, cell in enumerate(cells)
        for name in re.findall(r"`(python|src/\w+)/`", cell)
    }


def test_a_folder_includes_only_those_below_it():
    heights = rows()
    assert set(heights) == {
        "python",
        *(f"src/{x.name}" for x in (ROOT / "src").iterdir() if x.is_dir()),
    }
    # A header with one of the API's functions stands with src/api; the rest are plain types.
    calls = {
        *re.findall(r'#include "(.*)"', (ROOT / "include/graft/graft.h").read_text()),
        "graft/graft.h",
    }
    homes = dict.fromkeys(calls, "src/api") | {"graft/c_api.h": "src/c_api"}
    for folder, height in heights.items():
        for file in (ROOT / folder).rglob("*"):
            if file.suffix not in (".h", ".cpp", ".cu"):
                continue
            for header in re.findall(r'#include "(\w+/.*)"', file.read_text()):
                home = homes.get(header, f"src/{header.split('/')[0]}")
                assert home in (folder, "src/graft") or heights[home] < height, (file, header)


def test_public_headers_include_only_each_other():
    for file in (ROOT / "include").rglob("*.h"):
        assert all(x.startswith("graft/") for x in re.findall(r'#include "(.*)"', file.read_text()))
