"""Our own recording format; see docs/reference.md."""
