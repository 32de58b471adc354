"""Causal profiling: experiments on a live program, which say what speeding up a part of it would gain."""
