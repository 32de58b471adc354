"""Fuzzers for the parsers that truthprof has of its own. Run them with `python -m fuzz`."""
