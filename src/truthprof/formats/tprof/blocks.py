"""Takes a .tprof file apart into its blocks."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
import zstandard

from truthprof.errors import TruthprofError
from truthprof.formats.tprof.schema import BLOCK_LENGTH, HEADER, MAX_BLOCK_SIZE, VERSION, Block

#: No recording unpacks to more than this many bytes, plus this many times its own size.
_NO_BOMB, _BEST_RATIO = 32 << 20, 1000


def read_blocks(file: BinaryIO, path: Path, salvage: bool) -> Iterator[Block]:
    """With `salvage`, a file that has been cut short or damaged gives the blocks before that point.

    It goes on from the file's position, so a file that is still being written can be read again for what is new.
    """
    position = max(file.tell(), HEADER.size)
    file.seek(0)
    header = file.read(HEADER.size)
    if len(header) < HEADER.size:
        raise TruthprofError(f"{path} is truncated: nothing of the recording is left")
    _, version, length = HEADER.unpack(header)
    if version != VERSION:
        raise TruthprofError(f"{path} has format version {version}, and this truthprof reads {VERSION}; upgrade it")
    decompressor, decoder = zstandard.ZstdDecompressor(), msgspec.msgpack.Decoder(Block)
    file.seek(position)
    unpacked = 0
    while position < length:
        size = int.from_bytes(file.read(BLOCK_LENGTH.size), "little")
        packed = file.read(min(size, MAX_BLOCK_SIZE))
        end = position + BLOCK_LENGTH.size + size
        try:
            unpacked += (content := zstandard.frame_content_size(packed))
            if end > length or not 0 <= content <= MAX_BLOCK_SIZE or unpacked > _NO_BOMB + _BEST_RATIO * file.tell():
                raise zstandard.ZstdError
            yield decoder.decode(decompressor.decompress(packed))
        except (zstandard.ZstdError, ValueError, msgspec.DecodeError):
            if salvage:
                return
            actual = file.seek(0, io.SEEK_END)
            fault = f"truncated ({actual:,} of {length:,} bytes)" if actual < length else "damaged"
            raise TruthprofError(f"{path} is {fault}; --salvage reads it up to byte {position:,}") from None
        position = end
