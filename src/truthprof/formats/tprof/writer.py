"""Appends blocks to a recording, which is valid after each one."""

import os

import msgspec
import zstandard

from truthprof.formats.tprof.schema import BLOCK_LENGTH, HEADER, MAGIC, VERSION, Block


class Writer:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._compressor = zstandard.ZstdCompressor(write_checksum=True)
        self._length = HEADER.size
        self._commit()

    def append(self, block: Block) -> None:
        packed = self._compressor.compress(msgspec.msgpack.encode(block))
        data = BLOCK_LENGTH.pack(len(packed)) + packed
        end = self._length
        while data:
            written = os.pwrite(self._descriptor, data, end)
            data, end = data[written:], end + written
        self._length = end
        self._commit()

    def _commit(self) -> None:
        """Readers stop at this length, so a kill or a full disk cannot leave them half a block."""
        os.pwrite(self._descriptor, HEADER.pack(MAGIC, VERSION, self._length), 0)
