"""Installs conda-forge's MinIO in the folder given, on a machine that need not have conda."""

import asyncio
import sys

import rattler


async def main(prefix: str) -> None:
    packages = await rattler.solve(
        ["conda-forge"], ["minio-server"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, target_prefix=prefix, show_progress=False)


asyncio.run(main(sys.argv[1]))
