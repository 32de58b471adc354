"""Our own recording format; see docs/format.md."""
