"""Loading x86-64 object files without LLVM, whose own loading is a large part of a start with a warm cache.

Kernels are compiled for the large code model, so all that they need is their sections and some absolute addresses.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import struct
import sys
from collections.abc import Mapping
from typing import NamedTuple

IS_NATIVE = sys.platform == "linux" and os.uname().machine == "x86_64" and sys.maxsize > 1 << 32

_SECTION, _SYMBOL, _RELOCATION = struct.Struct("<4xIQ8xQQIIQ8x"), struct.Struct("<I2xHQ8x"), struct.Struct("<QIIq")
_PROGRAM_BITS, _SYMBOLS, _RELOCATIONS = 1, 2, 4
"""Kinds of section."""
_WRITTEN, _LOADED = 1, 2
"""A section's flags."""
_ABSOLUTE_64 = 1


class _Section(NamedTuple):
    kind: int
    flags: int
    start: int
    size: int
    link: int
    """The section that holds the symbols of relocations, or the names of symbols."""
    subject: int
    """The section that relocations apply to."""
    alignment: int


class Unsupported(Exception):
    """The code needs a real linker."""


@functools.cache
def _process() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


class Image:
    """Object files in executable memory, which is unmapped when this is dropped. Raises OSError if that is refused."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        """Each file comes under the name of the function that it defines."""
        sections = {name: _sections(file) for name, file in files.items()}
        size = sum(x.size + x.alignment for listed in sections.values() for x in listed if x.flags & _LOADED)
        self._memory = mmap.mmap(-1, size + 1, mmap.MAP_PRIVATE)
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self.addresses = {name: self._load(name, file, sections[name]) for name, file in files.items()}
        if _process().mprotect(ctypes.c_void_p(self._base), ctypes.c_size_t(size + 1), mmap.PROT_READ | mmap.PROT_EXEC):
            raise OSError(ctypes.get_errno(), "cannot make memory executable")

    def _load(self, name: str, file: bytes, sections: list[_Section]) -> int:
        memory, places = self._memory, {}
        for index, section in enumerate(sections):
            if section.flags & _LOADED:
                if section.kind != _PROGRAM_BITS or section.flags & _WRITTEN:
                    raise Unsupported
                memory.seek(-memory.tell() % max(section.alignment, 1), os.SEEK_CUR)
                places[index] = memory.tell()
                memory.write(_content(file, section))

        (table,) = (section for section in sections if section.kind == _SYMBOLS)
        text, entries = _content(file, sections[table.link]), _SYMBOL.iter_unpack(_content(file, table))
        symbols = [(text[at : text.index(0, at)].decode(), home, offset) for at, home, offset in entries]

        def address(symbol: str, home: int, offset: int) -> int:
            if home in places:
                return self._base + places[home] + offset
            if home or not hasattr(_process(), symbol):
                raise Unsupported
            return ctypes.cast(getattr(_process(), symbol), ctypes.c_void_p).value or 0

        for section in sections:
            if section.kind == _RELOCATIONS and section.subject in places:
                for at, kind, number, addend in _RELOCATION.iter_unpack(_content(file, section)):
                    if kind != _ABSOLUTE_64:
                        raise Unsupported
                    struct.pack_into("<Q", memory, places[section.subject] + at, address(*symbols[number]) + addend)
        return next(address(*symbol) for symbol in symbols if symbol[0] == name)


def _sections(file: bytes) -> list[_Section]:
    start, count = struct.unpack_from("<Q12xH", file, 40)
    return list(map(_Section._make, _SECTION.iter_unpack(file[start : start + count * _SECTION.size])))


def _content(file: bytes, section: _Section) -> bytes:
    return file[section.start : section.start + section.size]
