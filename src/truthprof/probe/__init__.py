"""The only code that runs inside a target. It uses the standard library alone, and nothing else of truthprof."""
