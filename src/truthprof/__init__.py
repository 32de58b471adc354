"""truthprof: the Python profiler whose numbers are checked.

Each name is loaded when it is first used, so importing this is nearly free.
"""

TYPE_CHECKING = False  # Spares the import of typing.
if TYPE_CHECKING:
    from truthprof.api.offer import offer_heap
    from truthprof.api.profile import Profile, load
    from truthprof.api.recording import profile
    from truthprof.errors import TruthprofError
    from truthprof.probe.labels import label
    from truthprof.probe.middleware import ASGIMiddleware, WSGIMiddleware
    from truthprof.probe.progress import latency, progress
    from truthprof.probe.sampling import Event

__all__ = [
    "ASGIMiddleware",
    "Event",
    "Profile",
    "TruthprofError",
    "WSGIMiddleware",
    "label",
    "latency",
    "load",
    "offer_heap",
    "profile",
    "progress",
]

_HOMES = {
    "ASGIMiddleware": "probe.middleware",
    "Event": "probe.sampling",
    "Profile": "api.profile",
    "TruthprofError": "errors",
    "WSGIMiddleware": "probe.middleware",
    "label": "probe.labels",
    "latency": "probe.progress",
    "load": "api.profile",
    "offer_heap": "api.offer",
    "profile": "api.recording",
    "progress": "probe.progress",
}


def load_ipython_extension(shell: object) -> None:
    """Called by `%load_ext truthprof`."""
    from truthprof.api.notebook import install

    install(shell)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # So that a type checker still finds a misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'truthprof' has no attribute {name!r}")
        value = globals()[name] = getattr(__import__(f"truthprof.{_HOMES[name]}", fromlist=[name]), name)
        return value
