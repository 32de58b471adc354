"""Labels each request of a web application with its route and method, and times it."""

import re
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator, MutableMapping
from typing import Any

from .labels import Job
from .progress import RequestLatency

Request = MutableMapping[str, Any]
#: Given the WSGI environment or the ASGI scope as the response starts. None leaves the choice to us.
RouteFinder = Callable[[Request], str | None]

_NOT_FOUND = "[not found]"
#: A part of a path that is no plain word may be an id or a secret.
_VARIABLE = re.compile(r"(?<=/)(?!(?:[a-z_.-]{1,20}|v\d)(?:/|$))[^/]+")


class _Request(Job):
    """It is also progress, for `truthprof causal`."""

    __slots__ = ("_latency",)

    def __init__(self) -> None:
        super().__init__()
        self._latency = RequestLatency("requests")
        self._latency.__enter__()

    def finish(self, /, **labels: object) -> None:
        self._latency.__exit__(None, None, None)
        super().finish(**labels)


class _Middleware:
    def __init__(self, app: Any, route: RouteFinder | None = None) -> None:
        self.app, self._route = app, route


class WSGIMiddleware(_Middleware):
    """`app.wsgi_app = truthprof.WSGIMiddleware(app.wsgi_app)`"""

    def __call__(self, environ: Request, start_response: Callable[..., Any]) -> Iterable[bytes]:
        job, route = _Request(), ""

        def find_route(status: str) -> str:
            rule = getattr(environ.get("werkzeug.request"), "url_rule", None) or environ.get("bottle.route")
            template = rule and environ.get("SCRIPT_NAME", "") + rule.rule
            path = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
            return (self._route and self._route(environ)) or template or _guess(path, status.startswith("404"))

        def start(status: str, *more: Any, **named: Any) -> Any:
            nonlocal route
            route = find_route(status)  # Flask forgets it before it returns.
            return start_response(status, *more, **named)

        def finish() -> None:
            job.finish(route=route or find_route(""), method=environ.get("REQUEST_METHOD", ""))

        streaming = False
        try:
            with job:
                body: Iterable[bytes] = self.app(environ, start)
            # A server treats a list, or its own file wrapper, better than any other iterable.
            file_wrapper = environ.get("wsgi.file_wrapper")
            streaming = not isinstance(body, (list, tuple, file_wrapper if isinstance(file_wrapper, type) else ()))
            return _Body(body, job, finish) if streaming else body
        finally:
            if not streaming:
                finish()


class _Body:
    """A response that is made while it is sent."""

    def __init__(self, body: Iterable[bytes], job: Job, finish: Callable[[], None]) -> None:
        self._body, self._job = body, job
        self._finish: Callable[[], None] | None = finish
        self._chunks = self._generate()

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    def close(self) -> None:
        try:
            self._chunks.close()
            getattr(self._body, "close", tuple)()
        finally:
            self._end()

    def _generate(self) -> Generator[bytes, None, None]:
        with self._job:  # The server's sending of each chunk is part of it.
            for chunk in self._body:  # noqa: UP028 (`yield from` would close the body a second time)
                yield chunk
        self._end()

    def _end(self) -> None:
        finish, self._finish = self._finish, None
        if finish:
            finish()


class ASGIMiddleware(_Middleware):
    """`app.add_middleware(truthprof.ASGIMiddleware)`"""

    async def __call__(self, scope: Request, receive: Any, send: Callable[[Request], Awaitable[None]]) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        job, status, answered = _Request(), 0, False

        def finish() -> None:
            route = (self._route and self._route(scope)) or _template(scope) or _guess(scope["path"], status == 404)
            job.finish(route=route, method=scope["method"])

        async def send_and_watch(message: Request) -> None:
            nonlocal status, answered
            status = message.get("status", status)
            await send(message)
            # What follows the last of the body is background work, for which the client does not wait.
            if message["type"] == "http.response.body" and not message.get("more_body") and not answered:
                answered = True
                finish()

        try:
            with job:
                await self.app(scope, receive, send_and_watch)
        finally:
            if not answered:
                finish()


def _template(scope: Request) -> str:
    """Starlette gives only the part of the route that the innermost router matched."""
    route = scope.get("route")
    template: str = getattr(route, "path", "")
    if not template or not hasattr(route, "endpoint"):  # At most a mount, such as that of static files.
        return template and f"{template}/*"
    greedy = [str(value) for name, value in scope.get("path_params", {}).items() if f"{{{name}:path}}" in template]
    return _guess(scope["path"].rsplit("/", "".join([template, *greedy]).count("/"))[0], False) + template


def _guess(path: str, not_found: bool) -> str:
    return _NOT_FOUND if not_found else _VARIABLE.sub("*", path)
