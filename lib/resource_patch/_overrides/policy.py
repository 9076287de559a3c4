"""What a charm's author lets overrides do."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection


@dataclasses.dataclass(frozen=True, kw_only=True)
class OverridePolicy:
    """Opt-ins to privilege, and changes to the list of fields that config may set.

    An opt-in applies to overrides in code. For config to use it too, also name the field in
    `config_allow`.

    A rule in `config_allow` or `config_deny` is a path that starts with `metadata`, `spec` or
    `container`, and covers all that is below it. `path=value` covers one value; allowing some
    values rules out the others. These rules overrule the default list. Among them the most
    specific decides, and `config_deny` wins a tie.

    Attributes:
        privileged: Allow privileged containers.
        capabilities: The Linux capabilities that may be added; `ALL` stands for any.
        privilege_escalation: Allow `allowPrivilegeEscalation: true`.
        run_as_root: Allow user or group 0 where the template does not have it already.
        unconfined: Allow looser seccomp, AppArmor, SELinux or `/proc` settings, sysctls, and
            annotations that instruct the container runtime or pick an injected sidecar's image.
        host_namespaces: Allow the node's network, PID and IPC namespaces, and a process
            namespace that is shared with Juju's container.
        host_path: Allow hostPath volumes.
        node_name: Allow `nodeName`, which bypasses the scheduler.
        config_allow: What else config may set, such as `spec.schedulerName=volcano`.
        config_deny: What config may not set, such as `spec.priorityClassName`.

    Raises:
        TypeError: If an argument has the wrong type.
    """

    privileged: bool = False
    capabilities: Collection[str] = ()
    privilege_escalation: bool = False
    run_as_root: bool = False
    unconfined: bool = False
    host_namespaces: bool = False
    host_path: bool = False
    node_name: bool = False
    config_allow: Collection[str] = ()
    config_deny: Collection[str] = ()

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.default is False:
                # The text "false" would otherwise opt in.
                if not isinstance(value, bool):
                    raise TypeError(f"{field.name} must be True or False, not {value!r}")
            else:
                object.__setattr__(self, field.name, _names(field.name, value))


def _names(argument: str, value: Collection[object]) -> tuple[object, ...]:
    names = None if isinstance(value, str | bool) else tuple(value)
    if names is None or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} must be a list of strings, not {value!r}")
    return tuple(sorted(set(names), key=str))
