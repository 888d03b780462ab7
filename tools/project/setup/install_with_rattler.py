"""Installs an environment.yml into a prefix, for machines that have no conda program."""

import asyncio
import os
import sys
from pathlib import Path

import rattler
import yaml


async def install(pins: Path, prefix: Path) -> None:
    environment = yaml.safe_load(pins.read_text())
    records = await rattler.solve(
        environment["channels"],
        # Plain strings are parsed strictly, which refuses conda's NAME=VERSION=BUILD.
        [rattler.MatchSpec(pin, strict=False) for pin in environment["dependencies"]],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
    # One of rattler's threads now and then calls into an interpreter that is shutting down, and
    # crashes it.
    os._exit(0)
