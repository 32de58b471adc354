"""The kernel's perf events for one thread. They send the thread no signal, and never stop it."""

import fcntl
import mmap
import os
import struct
import time

from truthprof.record.kernel import checked, libc

HARDWARE, SOFTWARE = 0, 1
SAMPLE_TIME, SAMPLE_USER_REGISTERS = 1 << 2, 1 << 12
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
#: perf_event_attr, up to its clock: type, size, config, period, sample type, flags, wake-ups, registers, clock.
_ATTRIBUTES = struct.Struct("IIQQQ8xQI28xQ4xi")
_DISABLED, _USER_ONLY, _USE_CLOCK = 1, 1 << 5 | 1 << 6, 1 << 25
_ENABLE, _DISABLE, _SET_PERIOD = 0x2400, 0x2401, 0x40082404
_CLOSE_ON_EXEC = 8
_HEAD = struct.Struct("1024xQ")
_RECORD, _SAMPLE = struct.Struct("IHH"), 9


class PerfEvent:
    """Its ring is only ever read at the head, and the kernel overwrites the rest."""

    def __init__(
        self,
        tid: int,
        event: tuple[int, int],
        period: int,
        fields: int = 0,
        registers: int = 0,
        *,
        in_kernel_too: bool = False,
        enabled: bool = True,
    ) -> None:
        flags = _USE_CLOCK | _DISABLED * (not enabled) | _USER_ONLY * (not in_kernel_too)
        attributes = _ATTRIBUTES.pack(
            event[0],
            _ATTRIBUTES.size,
            event[1],
            period,
            fields,
            flags,
            not in_kernel_too,
            registers,
            time.CLOCK_MONOTONIC,
        )
        number = _PERF_EVENT_OPEN[os.uname().machine]
        self.descriptor = checked(libc.syscall(number, attributes, tid, -1, -1, _CLOSE_ON_EXEC))
        try:
            self._ring = mmap.mmap(self.descriptor, 2 * mmap.PAGESIZE, prot=mmap.PROT_READ)
        except OSError:
            os.close(self.descriptor)
            raise

    def written(self) -> int:
        """Bytes, ever."""
        return int(_HEAD.unpack_from(self._ring)[0])

    def latest(self, size: int, back: int = 1) -> bytes | None:
        """The last record, or one further back, without its header; if that is a sample of this size."""
        size += _RECORD.size
        start, page = (self.written() - back * size) % mmap.PAGESIZE, mmap.PAGESIZE
        record = self._ring[page + start : page + start + size]
        record += self._ring[page : page + size - len(record)]
        return record[_RECORD.size :] if _RECORD.unpack_from(record)[::2] == (_SAMPLE, size) else None

    def switch(self, on: bool) -> None:
        fcntl.ioctl(self.descriptor, _ENABLE if on else _DISABLE)

    def set_period(self, period: int) -> None:
        fcntl.ioctl(self.descriptor, _SET_PERIOD, struct.pack("Q", period))

    def close(self) -> None:
        self._ring.close()
        os.close(self.descriptor)


def obstacle(event: tuple[int, int], in_kernel_too: bool = False) -> OSError | None:
    """Why we may not use the event, tried on ourselves."""
    try:
        PerfEvent(0, event, 1 << 30, in_kernel_too=in_kernel_too, enabled=False).close()
    except OSError as error:
        return error
    return None
