"""Install conda-forge packages with py-rattler: rattler_install.py PREFIX SPEC...

As with conda, CONDA_SUBDIR names another platform than this one.
"""

import asyncio
import os
import sys

import rattler


async def install(prefix: str, specs: list[str]) -> None:
    platform = rattler.Platform(os.environ.get("CONDA_SUBDIR") or str(rattler.Platform.current()))
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        platforms=[platform, rattler.Platform("noarch")],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=prefix, platform=platform, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2:]))
    # rattler's worker threads can outlive the interpreter and crash its shutdown.
    os._exit(0)
