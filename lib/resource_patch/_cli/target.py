"""Find the application that the command line names."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from typing import TYPE_CHECKING, NamedTuple

from .._errors import Forbidden, NotFound
from .._kube.client import Api, path
from .._kube.objects import CHARM, name_of, named
from .._statefulset.client import StatefulSetClient
from .._text import quote
from .arguments import PROGRAM, Arguments
from .connect.kubeconfig import load_context
from .connect.session import Session
from .console import Console
from .failure import Failure, bad_input

if TYPE_CHECKING:
    from .._kube import types as k8s

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_CONTROLLER = "controller"
_MOST_LISTED = 40


class Target(NamedTuple):
    """An application, and how the operator knows the place that it is in."""

    app: StatefulSetClient
    model: str
    """As `juju -m` takes it."""
    context: str
    arguments: Arguments

    def __str__(self) -> str:
        return f"{self.app.name} in model {self.model} (context {self.context})"

    def command(self, name: str) -> str:
        """Return the command line that runs another of our commands on this application."""
        words = [PROGRAM, name, self.app.name, "-m", self.model]
        for flag in ("kubeconfig", "context"):
            if value := getattr(self.arguments, flag):
                words += [f"--{flag}", value]
        return shlex.join(words)


def find_target(arguments: Arguments, console: Console) -> Target:
    """Connect, and read the application once; or say which applications there are."""
    name = arguments.application
    if not _NAME.fullmatch(name):
        application = re.fullmatch(r"([-a-z0-9]+)/([0-9]+|leader)", name)
        way_out = f"did you mean {application[1]}?" if application else ""
        raise bad_input(f"{quote(name, 63)} is not an application's name", way_out)
    for flag in ("model", "kubeconfig", "context"):
        if getattr(arguments, flag) == "":  # An unset shell variable must not pick another.
            raise bad_input(f"the {flag}'s name is empty")
    model = arguments.model or os.environ.get("JUJU_MODEL")
    context = load_context(arguments.kubeconfig, arguments.context)
    api = Api(Session(context))
    with console.working(f"reading {name} from {context.cluster['server']}"):
        namespace = _namespace_of(model, api) if model else context.namespace
        app = StatefulSetClient(api, name, namespace)
        try:
            statefulset = app.live(patient=False).statefulset
        except NotFound:
            raise _unknown(app, is_chosen=bool(model)) from None
    if not _is_sidecar_charm(statefulset):
        raise bad_input(f"StatefulSet {name} is not a sidecar charm's: it has no container {CHARM}")
    return Target(app, model or namespace, context.name, arguments)


def _namespace_of(model: str, api: Api) -> str:
    """Read `[controller:][owner/]model`. Only the kubeconfig chooses the cluster."""
    controller, _, owned = model.rpartition(":")
    name = owned.rpartition("/")[2]
    if not _NAME.fullmatch(name):
        raise bad_input(f"{quote(model, 63)} is not a model's name")
    if name != _CONTROLLER:
        return name
    names = [f"{_CONTROLLER}-{controller}"]
    with contextlib.suppress(Forbidden):
        # What an operator's client calls a controller need not be the name it was born with.
        present = map(name_of, api.items(path("v1", "namespaces")))
        found = [each for each in present if each.startswith(f"{_CONTROLLER}-")]
        names = names if names[0] in found else found
    if len(names) != 1 or not _NAME.fullmatch(names[0]):
        choices = f": {_listed(names)}" if len(names) > 1 else ", such as -m controller-NAME"
        raise bad_input("cannot tell the controller model's namespace", f"name it{choices}")
    return names[0]


def _unknown(app: StatefulSetClient, *, is_chosen: bool) -> Failure:
    here: list[str] = []
    elsewhere: list[str] = []
    with contextlib.suppress(Forbidden):
        found = app.api.items(path("apps/v1", "statefulsets", namespace=app.namespace))
        here = [name_of(each) for each in found if _is_sidecar_charm(each)]
        if not here:
            by_name = {"fieldSelector": f"metadata.name={app.name}"}
            found = app.api.items(path("apps/v1", "statefulsets"), by_name)
            elsewhere = [each["metadata"]["namespace"] for each in found if _is_sidecar_charm(each)]
    cause = f"there is no application {app.name} in namespace {app.namespace}"
    if here:
        return bad_input(cause, f"it has {_listed(here)}")
    if elsewhere:
        return bad_input(cause, f"choose its model with -m: {_listed(elsewhere)}")
    return bad_input(cause, "check -m and --context" if is_chosen else "choose a model with -m")


def _is_sidecar_charm(statefulset: k8s.StatefulSet) -> bool:
    return named(statefulset["spec"]["template"]["spec"]["containers"], CHARM) is not None


def _listed(names: list[str]) -> str:
    rest = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")
