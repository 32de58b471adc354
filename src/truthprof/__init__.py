"""truthprof: the Python profiler whose numbers are checked."""
