"""Every target, by name."""

from fuzz import files, memory, messages, text

TARGETS = files.TARGETS | memory.TARGETS | messages.TARGETS | text.TARGETS
