"""The Kubernetes API as plain JSON: retries, paging, time limits and errors, in one place."""

from __future__ import annotations

import contextlib
import json
import logging
import re
import time
import urllib.parse
from collections.abc import Generator, Iterator, Mapping
from typing import Any, cast

from .. import _errors as errors
from .connection import wait_time
from .objects import FIELD_MANAGER, Json
from .transport import Request, Response, Transport

logger = logging.getLogger(__name__)

REQUEST_TIMEOUT = 10.0
"""Seconds for one attempt at a read."""
WRITE_FACTOR = 3.5
"""A write or a dry run gets this much longer: the server waits up to 30 s for a silent webhook."""
FAULT_BUDGET = 20.0
"""Seconds that failed attempts and the pauses after them may cost one `Api`, in all."""
RETRY_PAUSES = (0.1, 0.4, 1.0, 2.0)
"""Seconds between attempts. Their sum is how long a 403 must last before we believe it."""
PAGE_SIZE = 500

_RBAC_DENIAL = re.compile(r'is forbidden: User ".*" cannot \w+ resource ')
_ADMISSION_DENIAL = re.compile(r'" is forbidden: |admission webhook .* denied')
_APPLY_PREAMBLE = re.compile(r"^failed to create typed patch object \(.*?\): (\.spec\.template\.)?")
_WEBHOOK_DOWN = re.compile(r'failed calling webhook "([^"]+)": (?:.*: )?(.*)')
_STILL_STARTING = "not yet ready to handle request"
_PASSING_CODES = (401, 408, 425, 429)
"""Those below 500 that may go away by themselves: a token, for one, is rotated."""


def path(api: str, plural: str, *names: str, namespace: str | None = None) -> str:
    """Build a URL path, such as `path("apps/v1", "statefulsets", name, namespace=namespace)`."""
    scope = () if namespace is None else ("namespaces", namespace)
    segments = [urllib.parse.quote(part, safe="") for part in (*scope, plural, *names)]
    # A segment of dots alone would step out of its collection.
    segments = [part if part.strip(".") else part.replace(".", "%2E") for part in segments]
    return "/".join(("/apis" if "/" in api else "/api", api, *segments))


class Api:
    """The requests of one hook or one command. Every method raises only `ClusterError`."""

    def __init__(self, transport: Transport) -> None:
        self.namespace = transport.namespace
        self._transport = transport
        self._lost_seconds = 0.0
        self._last_fault = errors.Unavailable("too many failed requests")
        self._deadline: float | None = None
        self._denied_before = False
        self._recent_denials: list[tuple[Request, float]] = []

    @contextlib.contextmanager
    def time_limit(self, seconds: float) -> Generator[None]:
        """Within the block, raise `OutOfTime` from any request or `check_time` past the limit."""
        outer = self._deadline
        self._deadline = min(time.monotonic() + seconds, outer or float("inf"))
        try:
            yield
        finally:
            self._deadline = outer

    def check_time(self) -> None:
        """Raise `OutOfTime` if the innermost `time_limit` has passed."""
        if self._deadline is not None and time.monotonic() >= self._deadline:
            raise errors.OutOfTime("out of time")

    def get(self, path: str, params: Mapping[str, str] = {}, *, patient: bool = True) -> Any:
        """Read one object or one page. Unless `patient`, believe the first 403."""
        return self._call(Request("GET", path, params), patient=patient)

    def find(self, path: str) -> Any:
        """Read an object that need not exist."""
        try:
            return self.get(path)
        except errors.NotFound as error:
            # The API server names what it lacks. A gateway that lost its route knows of no object.
            if '" not found' in str(error) or error.status.get("details", {}).get("name"):
                return None
            raise errors.Unavailable(f"HTTP 404: {error}", error.status) from error

    def items(self, path: str, params: Mapping[str, str] = {}) -> Iterator[Any]:
        """Yield a collection, holding one page at a time.

        After an expired continue token the listing goes on from the same place in newer data.
        """
        query = {"limit": str(PAGE_SIZE), **params}
        while True:
            try:
                page = self.get(path, query)
            except errors.Expired as error:
                token = error.status.get("metadata", {}).get("continue")
                if not token or token == query.get("continue"):
                    raise errors.Unavailable("a listing expired midway") from error
            else:
                if "items" not in page:
                    raise errors.Unavailable("a listing had no items")
                token = page.get("metadata", {}).get("continue")
                yield from page.pop("items") or ()
                if not token:
                    return
            query.pop("resourceVersion", None)
            query["continue"] = token

    def dry_run_create(self, path: str, body: object, *, as_user: str = "") -> Any:
        """Return the object as admission and defaulting would store it; nothing is created."""
        request = Request("POST", path, {"dryRun": "All"}, _encode(body), as_user=as_user)
        return self._call(request, patient=not as_user)

    def apply(self, path: str, body: object, *, force: bool = False, dry_run: bool = False) -> Any:
        """Make a server-side apply as our field manager."""
        params = {"force": "true"} if force else {}
        return self._patch(path, body, "apply-patch+yaml", params, dry_run)

    def patch(
        self, path: str, body: object, *, kind: str = "strategic-merge", dry_run: bool = False
    ) -> Any:
        """Send a `strategic-merge`, `merge` or `json` patch."""
        return self._patch(path, body, f"{kind}-patch+json", {}, dry_run)

    def delete(self, path: str, preconditions: Json) -> None:
        """Delete the object if it still has this `uid` or `resourceVersion`."""
        # By default, a Job's pods would be left behind.
        options = {"preconditions": preconditions, "propagationPolicy": "Background"}
        self._call(Request("DELETE", path, {}, _encode(options)))

    def _patch(
        self, path: str, body: object, media: str, params: dict[str, str], dry_run: bool
    ) -> Any:
        params = {**params, "fieldManager": FIELD_MANAGER, "fieldValidation": "Strict"}
        if dry_run:
            params["dryRun"] = "All"
        return self._call(Request("PATCH", path, params, _encode(body), f"application/{media}"))

    def _call(self, request: Request, *, patient: bool = True) -> Any:
        """Send with retries. Our writes carry preconditions, so repeating one is safe."""
        if request.method != "GET" and "dryRun" not in request.params:
            self._confirm_denials()
        attempt = 0
        while True:
            timeout = self._attempt_timeout(request)
            started = time.monotonic()
            response = None
            try:
                response = self._transport.send(request, timeout)
                return _read(request, response)
            except errors.ClusterError as error:
                if isinstance(error, errors.Unavailable):
                    self._last_fault = error
                    self._lost_seconds += min(time.monotonic() - started, REQUEST_TIMEOUT)
                    self.check_time()
                if attempt >= self._retries(request, response, error, patient):
                    if patient and isinstance(error, errors.Forbidden):
                        self._note_denial(request)
                    raise
                logger.debug("retrying %s %s: %r", request.method, request.path, str(error))
                if not isinstance(error, errors.NotFound | errors.Conflict):
                    self._pause(max(wait_time(RETRY_PAUSES[attempt]), _retry_after(response)))
            attempt += 1

    def _retries(
        self, request: Request, response: Response | None, error: errors.ClusterError, patient: bool
    ) -> int:
        if isinstance(error, errors.Forbidden):
            # Further denials share one wait, in `_confirm_denials`, if it comes to a write.
            return 0 if not patient else 1 if self._denied_before else len(RETRY_PAUSES)
        if isinstance(error, errors.Unavailable):
            return len(RETRY_PAUSES) if response is None or _may_pass(response.code) else 0
        # "There is no such thing" can switch a check off, so it has to be said twice.
        if isinstance(error, errors.NotFound):
            return 1
        return int(isinstance(error, errors.Conflict) and request.method in ("GET", "POST"))

    def _note_denial(self, request: Request) -> None:
        if self._denied_before and (request.method == "GET" or "dryRun" in request.params):
            self._recent_denials.append((request, time.monotonic()))
        self._denied_before = True

    def _confirm_denials(self) -> None:
        """Let no write rest on a check that was skipped for a denial of a mere moment."""
        while self._recent_denials:
            request, since = self._recent_denials[-1]
            time.sleep(max(since + wait_time(sum(RETRY_PAUSES)) - time.monotonic(), 0))
            try:
                self._call(request, patient=False)
            except errors.Forbidden:
                self._recent_denials.pop()
                continue
            except (errors.NotFound, errors.Rejected, errors.Conflict):
                pass  # Only somebody with the permission is told this.
            raise errors.Unavailable("permissions changed during the check")

    def _attempt_timeout(self, request: Request) -> float:
        self.check_time()
        patience = FAULT_BUDGET - self._lost_seconds
        if patience <= 0:
            raise self._last_fault
        is_read = request.method == "GET"
        timeout = min(REQUEST_TIMEOUT, patience) if is_read else REQUEST_TIMEOUT * WRITE_FACTOR
        left = timeout if self._deadline is None else self._deadline - time.monotonic()
        return max(min(timeout, left), 0.01)

    def _pause(self, seconds: float) -> None:
        self._lost_seconds += seconds
        if self._lost_seconds < FAULT_BUDGET:
            time.sleep(seconds)


def _encode(body: object) -> bytes:
    # An apply is read as YAML, which has no surrogate pairs and forbids some raw characters.
    text = json.dumps(body, ensure_ascii=False)
    to_escape = r"[^\x00-\x7e\U00010000-\U0010ffff]"  # U+7F to U+FFFF, and quicker to compile.
    return re.sub(to_escape, lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def _retry_after(response: Response | None) -> float:
    seconds = response.retry_after if response else ""
    return float(seconds) if seconds.isdecimal() else 0.0


def _may_pass(code: int) -> bool:
    """Report whether a reply of no use may be better next time; a 405, say, will not be."""
    return code < 300 or code in (403, *_PASSING_CODES) or (code >= 500 and code not in (501, 505))


def _read(request: Request, response: Response) -> Any:
    try:
        parsed: Any = json.loads(response.body)
    except (ValueError, RecursionError):
        parsed = None
    body = cast("Json", parsed) if isinstance(parsed, dict) else {}
    code = response.code
    if 200 <= code < 300:
        kind = body.get("gitVersion" if request.path == "/version" else "kind")
        if kind is None or (kind == "Status" and request.method != "DELETE"):
            raise errors.Unavailable("the reply was not a Kubernetes object")
        return body

    message = str(body.get("message") or f"HTTP {code}")
    unavailable = f"HTTP {code}: {message}" if body.get("message") else message
    if body.get("kind") != "Status":  # A gateway's own JSON can have any shape.
        body = {}
    # A read has no object to refuse, and admission says 403 while the server starts.
    if (code in (400, 413, 422) and request.method == "GET") or _STILL_STARTING in message:
        raise errors.Unavailable(unavailable, body)
    if code == 500 and (webhook := _WEBHOOK_DOWN.search(message)):
        raise errors.WebhookDown(webhook[1], webhook[2], body)
    if code == 403:
        by_admission = _ADMISSION_DENIAL.search(message) and not _RBAC_DENIAL.search(message)
        raise (errors.Rejected if by_admission else errors.Forbidden)(message, body)
    # A webhook chooses its own code, and an apply of the wrong type is answered with a 500.
    if code in (400, 413, 422) or re.search(r"admission webhook .* denied|typed patch", message):
        raise errors.Rejected(_APPLY_PREAMBLE.sub("", message), body)
    lasting = {404: errors.NotFound, 409: errors.Conflict, 410: errors.Expired}
    if code in lasting:
        raise lasting[code](message, body)
    raise errors.Unavailable(unavailable, body)
