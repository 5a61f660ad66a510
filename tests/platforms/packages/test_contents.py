import re

import pytest

from helpers import cross
from helpers.installed import run

OBJDUMP = "x86_64-w64-mingw32-objdump" if cross.WINDOWS else "aarch64-linux-gnu-objdump"
WINDOWS_DLLS = "api-ms-win-core-synch-l1-2-0 kernel32 msvcrt shell32"
LINUX_LIBRARIES = "ld-linux-aarch64 libc libgcc_s libm libstdc++"


def binaries(package):
    """Graft's own."""
    files = [*package.glob("bin/*"), *package.glob("lib/*.*"), *package.glob("_native.*")]
    return [x for x in files if x.suffix not in (".a", ".pyi")]


def test_the_binaries_need_only_the_system(package):
    files = binaries(package)
    assert len(files) == (5 if package.name == "onnx_graft" else 4)
    headers = run(OBJDUMP, "-p", *files).stdout
    needed = {x.lower() for x in re.findall(r"(?:DLL Name:|NEEDED) +([^.]+)", headers)}
    own = {"graft", "python3"} if cross.WINDOWS else {"libgraft"}
    assert needed >= {"kernel32" if cross.WINDOWS else "libc"}
    assert needed - own <= set((WINDOWS_DLLS if cross.WINDOWS else LINUX_LIBRARIES).split())
    assert all(x.startswith("$ORIGIN") for x in re.findall(r"R(?:UN)?PATH +(.*)", headers))
    assert ":/" not in "".join(re.findall(r"R(?:UN)?PATH.*", headers))


@pytest.mark.skipif(cross.WINDOWS, reason="Windows has no versioned symbols")
def test_the_tag_names_a_glibc_that_suffices(package, wheel):
    headers = run(OBJDUMP, "-p", *binaries(package)).stdout

    def newest(prefix):
        return max(map(int, re.findall(rf"{prefix}\.(\d+)", headers)))

    assert "manylinux_2_35_" in wheel.name
    # The limits of that tag, which are Ubuntu 22.04's.
    assert newest("GLIBC_2") <= 35
    assert newest(r"GLIBCXX_3\.4") <= 30
    assert newest(r"CXXABI_1\.3") <= 13


def test_the_library_exports_the_api_alone(home):
    if cross.WINDOWS:
        table = run(OBJDUMP, "-p", home / "bin/graft.dll").stdout.split("Pointer] Table")[1]
        symbols = re.findall(r"\] (\w+)", table.split("\n\n")[0])
    else:
        listing = run("aarch64-linux-gnu-nm", "-Dj", "--defined-only", home / "lib/libgraft.so")
        symbols = listing.stdout.split()
    lines = run("c++filt", *symbols).stdout.splitlines()
    names = {re.sub(r"[(\[].*", "", x).split("::")[-1] for x in lines}
    headers = "".join(x.read_text() for x in home.glob("include/graft/*.h"))
    assert names >= {"convert", "detectFiles"}
    assert names >= set(re.findall(r"\b(graft_\w+)\([^;{]*\);", headers))
    assert [name for name in names if not re.search(rf"[ *]{name}\(", headers)] == []


def test_each_library_has_its_licence(package):
    credited = {
        x.name
        for x in (package / "share/doc/graft/third-party").iterdir()
        if any(file.stat().st_size > 500 for file in x.iterdir())
    }
    # The licence of utfcpp asks for no notice in binaries.
    libraries = (
        "abseil cli11 fmt font-ttf-dejavu-sans-mono freetype gcc libexif libhwy libjpeg-turbo "
        "libpng1.6 libwebp miniz nlohmann_json onnx protobuf pugixml simdjson tiff yaml-cpp "
        "zlib"
    )
    assert set(libraries.split()) - credited == set()
    assert ("onnxruntime" in credited) == (package / "lib/graft").exists()
