"""Turns the names of native functions back into what their authors wrote."""

import contextlib
import ctypes
import functools
import re
from typing import Any

import rust_demangler

#: What compilers add to the parts and copies of a function.
_SUFFIX = re.compile(r"(\.(cold|part|isra|constprop|lto_priv|llvm|localalias)(\.\d+)?)+$|@.*")
_RUST = re.compile(r"_R[A-Z]|_ZN.*17h[0-9a-f]{16}E$")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_CYTHON = re.compile(r"__pyx_(?:fuse_[\d_]*?__pyx_)?(?:pw|pf|f|gb)_(?=\d)")
_LENGTH = re.compile(r"\d+")


def demangle(symbol: str) -> str:
    symbol = _SUFFIX.sub("", symbol)
    if _RUST.match(symbol):
        with contextlib.suppress(Exception):  # It has no common class for its errors.
            return _RUST_HASH.sub("", rust_demangler.demangle(symbol))
    if symbol.startswith("_Z"):
        return _demangle_cpp(symbol)
    prefix = _CYTHON.match(symbol)
    return _demangle_cython(symbol[prefix.end() :]) if prefix else symbol


@functools.cache
def _cpp_library() -> Any:
    library = ctypes.PyDLL("libstdc++.so.6")
    library.__cxa_demangle.restype = ctypes.POINTER(ctypes.c_char)
    return library


def _demangle_cpp(symbol: str) -> str:
    with contextlib.suppress(OSError, UnicodeError):
        if result := _cpp_library().__cxa_demangle(symbol.encode(), None, None, None):
            symbol = ctypes.string_at(result).decode(errors="replace")
            _cpp_library().free(result)
    return symbol


def _demangle_cython(rest: str) -> str:
    """Each scope is its length, its name and `_`. The function's name may start with a serial number instead."""
    parts = []
    while length := _LENGTH.match(rest):
        end = length.end() + int(length[0])
        if rest[end : end + 1] != "_" or end + 1 == len(rest):
            rest = rest[length.end() :]
            break
        parts.append(rest[length.end() : end])
        rest = rest[end + 1 :]
    return ".".join([*parts, rest])
