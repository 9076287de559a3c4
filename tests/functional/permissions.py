"""The table in docs/reference/permissions.md."""

import itertools
import re
from typing import NamedTuple

from tests.docs_examples import ROOT

_ROW = re.compile(r"^\| (.+?) \| (.+?) \| (model|kube-system|cluster) \|", re.MULTILINE)


class Permission(NamedTuple):
    resource: str
    """As kubectl spells it, such as `jobs.batch`."""
    verb: str
    scope: str


def table():
    found = set()
    for resources, verbs, scope in _ROW.findall(
        (ROOT / "docs/reference/permissions.md").read_text()
    ):
        pairs = itertools.product(re.findall("`(.+?)`", resources), verbs.split(", "))
        found.update(Permission(resource, verb, scope) for resource, verb in pairs)
    return found


def grant_only_the_table(app):
    """Take `juju trust` away, and grant each row in no more than its scope."""
    rules = {"model": [], "kube-system": [], "cluster": []}
    for permission in table():
        resource, _, group = permission.resource.partition(".")
        rule = {"apiGroups": [group], "resources": [resource], "verbs": [permission.verb]}
        rules[permission.scope].append(rule)

    name = f"{app.namespace}-{app.name}"
    named = {"metadata": {"name": name}}
    binding = {
        "subjects": [{"kind": "ServiceAccount", "name": app.name, "namespace": app.namespace}],
        "roleRef": {"kind": "Role", "name": name},
    }
    for scope, namespace in (("model", app.namespace), ("kube-system", "kube-system")):
        app.cluster.create({"kind": "Role", **named, "rules": rules[scope]}, namespace)
        app.cluster.create({"kind": "RoleBinding", **named, **binding}, namespace)
    app.grant(rules["cluster"])
