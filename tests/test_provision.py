"""What scripts/provision.py asks the installers for, on each processor."""

import importlib.util
import platform

import pytest

from helpers.product import ROOT

spec = importlib.util.spec_from_file_location("provision", ROOT / "scripts/provision.py")
provision = importlib.util.module_from_spec(spec)
spec.loader.exec_module(provision)


def packages(monkeypatch, machine):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    lists = (provision.read_packages(x.read_text()) for x in ROOT.glob("environments/*.yml"))
    return {x for conda, pip in lists for x in conda + pip}


def test_arm_gets_its_own_compiler_and_nothing_of_x86(monkeypatch):
    x86, arm = (packages(monkeypatch, x) for x in ("x86_64", "aarch64"))
    assert not [x for x in arm if "linux-64" in x or x.startswith("mmcv")]
    compiler = next(x for x in x86 if x.startswith("gxx_linux-64="))
    assert compiler.replace("-64", "-aarch64") in arm
    assert {x.split("=")[0] for x in arm - x86} == {
        "gxx_linux-aarch64",
        "sysroot_linux-aarch64",
        "paddlepaddle",
    }


@pytest.mark.parametrize("pin", provision.ON_ARM)
def test_each_exception_for_arm_names_a_pin_in_use(monkeypatch, pin):
    assert pin in packages(monkeypatch, "x86_64")
