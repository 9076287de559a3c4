"""Choose a context as kubectl does. lightkube reads one file, and prefers a service account."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import yaml

from ..._kube.objects import Json
from ..._text import nearest, quote
from ..arguments import expanded
from ..failure import Exit, Failure, bad_input

_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Context(NamedTuple):
    """One context with its cluster and user, in which every file's path is absolute."""

    name: str
    namespace: str
    cluster: Json
    user: Json


def load_context(chosen_file: str | None, chosen_context: str | None) -> Context:
    """Merge the files, of which the first to set a name wins, and return one context."""
    entries: dict[str, dict[str, Json]] = {"context": {}, "cluster": {}, "user": {}}
    name = chosen_context
    for file in _files(chosen_file):
        config = _read(file)
        name = name or str(config.get("current-context") or "")
        for kind, known in entries.items():
            for key, entry in _entries(config, kind, file):
                known.setdefault(key, entry)

    contexts = entries["context"]
    if not name or name not in contexts:
        cause = (
            f"the kubeconfig has no {f'context {quote(name, 60)}' if name else 'current context'}"
        )
        likely = nearest(name or "", contexts)
        choices = f"choose one with --context: {', '.join(contexts)}" if contexts else ""
        raise bad_input(cause, f"did you mean {likely}?" if likely else choices)
    context = contexts[name]
    cluster = entries["cluster"].get(str(context.get("cluster")), {})
    if not cluster.get("server") or not isinstance(cluster["server"], str):
        raise bad_input(f"context {quote(name, 60)} names no cluster with a server")
    user = entries["user"].get(str(context["user"])) if context.get("user") else {}
    if user is None:
        raise bad_input(f"the kubeconfig has no user {quote(context['user'], 60)}")
    return Context(name, str(context.get("namespace") or "default"), cluster, user)


def _files(chosen: str | None) -> list[pathlib.Path]:
    if chosen:
        return [expanded(chosen)]
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    named = [expanded(name) for name in listed.split(os.pathsep) if name]
    present = [file for file in named if os.path.exists(file)]  # noqa: PTH110 (never raises)
    if not present:
        cause = f"there is no kubeconfig at {listed}"
        raise Failure(Exit.COULD_NOT_TELL, cause, "pass --kubeconfig, or set KUBECONFIG")
    return present


def _read(file: pathlib.Path) -> Json:
    try:
        config: Any = yaml.safe_load(file.read_bytes())
    except OSError as error:
        raise bad_input(f"cannot read kubeconfig {file}: {error.strerror}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The parser's own message quotes the file, which holds secrets.
        mark = getattr(error, "problem_mark", None)
        where = f" near line {mark.line + 1}" if mark else ""
        raise bad_input(f"kubeconfig {file} is not valid YAML{where}") from None
    if not isinstance(config, dict | None):
        raise bad_input(f"{file} is not a kubeconfig")
    return cast("Json", config or {})


def _entries(config: Json, kind: str, file: pathlib.Path) -> Iterator[tuple[str, Json]]:
    try:
        items: list[Json] = config.get(f"{kind}s") or []
        for item in items:
            fields: Json = item.get(kind) or {}
            entry = {key: value for key, value in fields.items() if value}
            for key in entry.keys() & _FILE_KEYS:
                entry[key] = str(file.parent / entry[key])
            if "exec" in entry and os.sep in entry["exec"]["command"]:
                command = str(file.parent / entry["exec"]["command"])
                entry["exec"] = {**entry["exec"], "command": command}
            yield str(item["name"]), entry
    except (AttributeError, KeyError, TypeError) as error:
        raise bad_input(f"kubeconfig {file} has a malformed entry under {kind}s") from error
