"""Describe the public API of whichever `resource_patch` is first on the import path.

`python -m tests.unit.released.describe` rewrites each release's COMMIT.json from git's history.
"""

import contextlib
import enum
import importlib
import importlib.metadata
import inspect
import json
import os
import pathlib
import re
import subprocess
import sys
import tempfile

DROP_IN = "charms.observability_libs.v0.kubernetes_compute_resources_patch"
MODULES = ("resource_patch", "resource_patch.testing", DROP_IN)
OPTIONS = {
    **{f"cpu{side}": "2" for side in ("", "-request", "-limit")},
    **{f"memory{side}": "2Gi" for side in ("", "-request", "-limit")},
    **{f"ephemeral-storage{side}": "3Gi" for side in ("", "-request", "-limit")},
    "workload-memory": "1Gi",
    "workload_cpu_limit": "3",
    "gpu": "1",
    "hugepages-2mi": "4Mi",
    "hugepages-1gi": "2Gi",
    "extended-resources": "example.com/fpga=2",
    "container-overrides": "securityContext: {readOnlyRootFilesystem: true}",
    "pod-overrides": "spec: {tolerations: [{key: gpu, operator: Exists}]}",
    "resize-mode": "nonsense",
    "resource-preflight": "nonsense",
    "resource-rollback": "nonsense",
    "resource-scale-up": "nonsense",
}


def pinned(commit):
    return pathlib.Path(__file__).with_name(f"{commit}.json")


def describe():
    return {"names": dict(sorted(_names())), "flags": _flags(), **_behaviour()}


def _names():
    for module in map(importlib.import_module, MODULES):
        prefix = module.__name__.replace(DROP_IN, "drop-in")
        for name in module.__all__:
            value = getattr(module, name)
            if value.__module__.startswith("lightkube"):
                yield f"{prefix}.{name}", "lightkube's"
                continue
            yield f"{prefix}.{name}", _signature(value)
            if inspect.isclass(value):
                yield from ((f"{prefix}.{name}{key}", each) for key, each in _members(value))


def _members(cls):
    for base in cls.__mro__:
        if not base.__module__.startswith(("resource_patch", "charms")):
            if base is not object and base.__name__[0] != "_":
                yield f" is a {base.__name__}", "base"
            continue
        for name in {*vars(base), *vars(base).get("__annotations__", ())}:
            if name[0] != "_" and not name.startswith("model_") and not issubclass(cls, Exception):
                member = inspect.getattr_static(cls, name, None)
                is_method = inspect.isfunction(getattr(member, "__func__", member))
                yield f".{name}", _signature(getattr(cls, name)) if is_method else "attribute"
    if issubclass(cls, enum.Enum):
        yield from ((f".{each.name}.value", each.value) for each in cls)


def _signature(function):
    """Each parameter, as `name`, `name=default`, or `*name=default` if it is keyword-only."""
    if inspect.isclass(function) and issubclass(function, enum.Enum | Exception):
        return "class"
    marks = {"KEYWORD_ONLY": "*", "VAR_POSITIONAL": "...", "VAR_KEYWORD": "**"}
    return [
        marks.get(each.kind.name, "")
        + each.name
        + ("" if each.default is each.empty else f"={each.default!r}")
        for each in inspect.signature(function).parameters.values()
    ]


def _flags():
    (script,) = importlib.metadata.entry_points(name="juju-resource-patch")
    main = script.load()
    found = {}
    for command in ("status", "check", "rescue", "retry"):
        with tempfile.TemporaryFile("w+") as text, contextlib.redirect_stdout(text):
            if main([command, "--help"]) != 0:
                continue  # This release has no such command.
            text.seek(0)
            found[command] = sorted(set(re.findall(r"(?<![\w-])--?[a-z][-a-z]*", text.read())))
    return found


def _behaviour():
    """What each config option does, and the keys of a verdict."""
    import ops.testing

    import resource_patch.testing

    class Charm(ops.CharmBase):
        def __init__(self, framework):
            super().__init__(framework)
            self.resources = resource_patch.ResourcePatch.from_config(self, "workload")

    @contextlib.contextmanager
    def running(config, **cluster):
        context = ops.testing.Context(
            Charm,
            meta={"name": "demo", "containers": {"workload": {}}},
            config={"options": {option: {"type": "string"} for option in config}},
        )
        state = ops.testing.State(config=config)
        with (
            resource_patch.testing.FakeCluster(**cluster) as fake,
            context(context.on.config_changed(), state) as manager,
        ):
            yield fake, manager.charm.resources

    options = {}
    for option, value in OPTIONS.items():
        beside = {"memory": "1Gi"} if option.startswith("hugepages") else {}
        with running({option: value, **beside}) as (fake, resources):
            effect = [resources.get_status().name]
            if effect == ["active"]:
                spec = fake.template["spec"]
                workload = spec["containers"][1]
                effect += [fake.applied(), workload.get("securityContext"), spec.get("tolerations")]
            if value != "nonsense" or effect[0] != "active":  # Else the release has no such option.
                options[f"{option}={value}"] = effect
    with running({"memory": "1Gi"}, room={"memory": "4Gi"}) as (_, resources):
        verdict = resources.check_config({"memory": "9Gi"}).as_dict()
    return {"options": options, "verdict": sorted(key_paths(verdict))}


def key_paths(value, above=""):
    """Every key in a JSON value, with the keys that lead to it."""
    if isinstance(value, list):
        return {path for each in value for path in key_paths(each, f"{above}[]")}
    if isinstance(value, dict):
        below = (key_paths(each, f"{above}.{key}") for key, each in value.items())
        return {f"{above}.{key}" for key in value}.union(*below)
    return set()


def _one_entry_a_line(description):
    parts = [
        f' "{part}": {json.dumps(entries)}'
        if isinstance(entries, list)
        else f' "{part}": {{\n'
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(each)}" for key, each in entries.items())
        + "\n }"
        for part, entries in description.items()
    ]
    return "{\n" + ",\n".join(parts) + "\n}\n"


if __name__ == "__main__":
    if sys.argv[1:] == ["--print"]:
        print(_one_entry_a_line(describe()), end="")
    else:
        from tests.sandbox import released

        for commit in released.COMMITS:
            environment = {**os.environ, "PYTHONPATH": str(released.library(commit))}
            command = [sys.executable, __file__, "--print"]
            pinned(commit).write_bytes(subprocess.check_output(command, env=environment))
