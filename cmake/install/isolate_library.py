"""Copies a 64-bit ELF library, so that it uses, or is, a libstdc++ under a name of our own.

    isolate_library.py SOURCE TARGET

A process has one library of each name, and its libstdc++.so.6 may be too old for a module.
"""

import os
import shutil
import struct
import sys
from pathlib import Path

# Of one length, so that nothing in the file moves.
USUAL_NAME = b"libstdc++.so.6\0"
PRIVATE_NAME = b"librlxc++.so.6\0"

DYNAMIC_SYMBOLS = 11
SYMBOL_BYTES = 24
WEAK = 2
UNIQUE = 10


def isolate(image: bytearray) -> None:
    (table,) = struct.unpack_from("<Q", image, 0x28)
    entry_bytes, count = struct.unpack_from("<HH", image, 0x3A)
    sections = [
        struct.unpack_from("<4xI16xQQI", image, table + index * entry_bytes)
        for index in range(count)
    ]
    ((_, start, size, link),) = (entry for entry in sections if entry[0] == DYNAMIC_SYMBOLS)

    _, names_start, names_size, _ = sections[link]
    names = slice(names_start, names_start + names_size)
    image[names] = image[names].replace(USUAL_NAME, PRIVATE_NAME)

    # The loader shares unique symbols between any two libraries. Two libstdc++ would then number
    # some of a locale's facets together and the others apart, and mistake one for another.
    for info in range(start + 4, start + size, SYMBOL_BYTES):
        if image[info] >> 4 == UNIQUE:
            image[info] = WEAK << 4 | image[info] & 0xF


def main(source: Path, target: Path) -> None:
    image = bytearray(source.read_bytes())
    isolate(image)
    # A running process may have the old file mapped, and another module's build may write it too.
    draft = target.with_name(f"{target.name}.{os.getpid()}")
    draft.write_bytes(image)
    shutil.copymode(source, draft)
    draft.replace(target)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
