"""Copies, in one system call, the pages that a thread's stack is expected to lie in."""

from truthprof.target.memory import SPAN, Memory

PAGE_BITS = 12
_PAGE = 1 << PAGE_BITS
_TRIM_EVERY = 64
_KEEP_UNUSED_FOR = 2


class Mirror:
    """A stack mostly lies where it lay last time. A page that was not expected costs one more read."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._round = self._plan_at = 0
        self._last_used: dict[int, int] = {}
        #: Page number to offset in `_copy` and length. A record that crosses into the next page lengthens it.
        self._planned: dict[int, tuple[int, int]] = {}
        self._unplanned: dict[int, bytes] = {}
        self._spans = self._first_spans = b""
        self._size = self._first_size = 0
        self._last_span = b""
        self._copy = memoryview(b"")

    def start_with(self, spans: bytes, size: int) -> None:
        """Put these at the start of each copy to come."""
        self._first_spans, self._first_size, self._plan_at = spans, size, 0

    def refresh(self) -> memoryview:
        """Take a new copy. It lasts until the next `gather` on any memory."""
        self._round += 1
        if self._unplanned or len(self._copy) < self._size or self._round >= self._plan_at:
            self._plan()
        self._copy = copy = self._memory.gather(self._spans, self._size + 1)
        return copy

    def may_be_mapped(self, address: int) -> bool:
        """Always the same address. From the second call on, its byte is asked for at the end of each copy."""
        if self._last_span:
            return len(self._copy) != self._size
        self._last_span = SPAN.pack(address, 1)
        self._spans += self._last_span
        return True

    def window(self, address: int, size: int) -> tuple[bytes | memoryview, int, int, int]:
        """(data, base, low, high): `size` bytes at any `a` from low to high are at `data[a - base]`."""
        page = address >> PAGE_BITS
        low = page << PAGE_BITS
        self._last_used[page] = self._round
        if planned := self._planned.get(page):
            offset, length = planned
            if address + size <= low + length and offset + length <= len(self._copy):
                return self._copy, low - offset, low, low + length - size
        length = max(_PAGE, address + size - low)
        data = self._unplanned.get(page)
        if data is None or len(data) < length:
            data = self._unplanned[page] = self._memory.read(low, length)
        return data, low, low, low + len(data) - size

    def piece(self, address: int, size: int) -> bytes | memoryview:
        data, base, _, _ = self.window(address, size)
        return data[address - base : address - base + size]

    def _plan(self) -> None:
        # A copy stops at the first unmapped page. Pages from there on are dropped or move to the end,
        # and new ones are added root first, so those that stay mapped gather at the front.
        oldest, self._plan_at = self._round - _KEEP_UNUSED_FOR, self._round + _TRIM_EVERY
        lengths = {
            page: length
            for page, (offset, length) in self._planned.items()
            if self._last_used[page] >= oldest and offset + length <= len(self._copy)
        }
        for page in reversed(self._unplanned):
            lengths[page] = len(self._unplanned[page])
        self._unplanned.clear()
        self._last_used = {page: self._last_used[page] for page in lengths}
        self._spans = self._first_spans + b"".join(
            [SPAN.pack(page << PAGE_BITS, length) for page, length in lengths.items()]
        )
        self._spans += self._last_span
        self._planned.clear()
        self._size = self._first_size
        for page, length in lengths.items():
            self._planned[page] = self._size, length
            self._size += length
