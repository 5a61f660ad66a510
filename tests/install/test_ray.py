import shutil
import sys
import tempfile

from helpers.installed import PICTURES, assert_finds_all_shapes, json_lines, run
from helpers.product import ROOT


def test_a_pool_of_actors_takes_a_folder_with_a_bad_file(detector_file, tmp_path):
    shutil.copytree(PICTURES, tmp_path / "photos")
    (tmp_path / "photos/bad.png").write_text("no picture")
    # Without this file Ray asks the clouds' metadata addresses, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with tempfile.TemporaryDirectory() as short:  # for the names of sockets
        settings = {
            "HOME": str(tmp_path),
            "RAY_TMPDIR": short,
            "RAY_ADDRESS": "local",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        words = [detector_file, "photos", "-o", "found.jsonl", "--batch", 2]
        done = run(
            sys.executable,
            ROOT / "examples/ray_detect.py",
            *words,
            env=settings,
            cwd=tmp_path,
            status=1,
            timeout=400,
        )
    assert "1 of 9 pictures failed" in done.stderr
    lines = json_lines((tmp_path / "found.jsonl").read_text())
    assert [x["image"] for x in lines if x["error"]] == [str(tmp_path / "photos/bad.png")]
    assert_finds_all_shapes([x for x in lines if not x["error"]])
