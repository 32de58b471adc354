"""Reading another process: its memory, its /proc files and its CPython structures."""
