"""truthprof from Python: recording a block of code, reading a profile, pytest and IPython."""
