"""How a kubelet answers a resize (KEP-1287), and how it reports a container's resources."""

import json

from resource_patch._quantity import Quantity

CONTAINER_LISTS = {"initContainers": "initContainerStatuses", "containers": "containerStatuses"}
MESSAGES = {
    "Infeasible": "Node didn't have enough capacity",
    "Deferred": "Node didn't have enough resource",
    "InProgress": None,
    "Error": "cannot decrease memory limits: the new limit is below current usage",
}
_STATIC_MANAGERS = {
    "cpu": 'CPU Manager policy "static"',
    "memory": 'Memory Manager policy "Static"',
}
_RETRY_DEFERRED_SECONDS = 0.5
_CONDITIONS = ("PodResizePending", "PodResizeInProgress")


def shown(allocated, applied):
    """A running container's `resources` in the status.

    The kubelet starts from what it has allocated, and lays the runtime's values over that. So a
    first limit shows before it is applied, and a first request shows as the runtime's minimum.
    """
    resources = {key: value.copy() for key, value in allocated.items()}
    if limits := resources.get("limits"):
        if cpu := _milli(applied.get("limits"), "cpu"):
            limits["cpu"] = str(Quantity(f"{cpu}m"))
        if "memory" in applied.get("limits", ()):
            size = Quantity(applied["limits"]["memory"]).ceil_units()
            limits["memory"] = str(Quantity(str(size) if size % 1024 else f"{size // 1024}Ki"))
    if requests := resources.get("requests"):
        # It is read back from the cpu shares, which have a floor and a ceiling.
        cpu = min(max(_milli(applied.get("requests"), "cpu"), 2), 256_000)
        if max(cpu, _milli(requests, "cpu")) > 2:
            requests["cpu"] = str(Quantity(f"{cpu}m"))
        if "memory" in requests:
            requests["memory"] = applied.get("requests", {}).get("memory", "0")
    return resources


def answer(sync):
    """Take a pod's resize one step on, if it has one."""
    memory = sync.memory
    wanted = {name: each.get("resources", {}) for name, each in sync.containers.items()}
    reason = message = None
    if not wanted == memory.allocated == memory.applied:
        reason, message = _admit(sync, wanted)
        if reason == "Silent":
            sync.generation = sync.pod["status"].get("observedGeneration")
            return
        if reason not in ("Infeasible", "Deferred"):
            if not reason:  # It reports the new allocation first, and applies it a step later.
                is_new = wanted != memory.allocated
                reason, message = ("InProgress", None) if is_new else _apply(sync)
            memory.allocated = wanted
        if not reason:
            _note_completion(sync)
    is_news = memory.infeasible[0] != wanted
    memory.infeasible = (wanted, message) if reason == "Infeasible" else (None, None)
    if reason != "InProgress":
        memory.since.pop("resize", None)
    if reason == "Deferred":
        sync.come_back_at(sync.now + _RETRY_DEFERRED_SECONDS)

    kind = reason and _CONDITIONS[reason in ("InProgress", "Error")]
    for other in set(_CONDITIONS) - {kind}:
        sync.conditions.pop(other, None)
    if reason:
        named = None if reason == "InProgress" else reason
        sync.set_condition(kind, True, reason=named, message=message)
    if reason == "Infeasible" and is_news:  # The rest of the status follows a step later.
        sync.generation = sync.pod["status"].get("observedGeneration")


def lack_of_memory(sync):
    """The message with which a new pod is rejected as OutOfmemory."""
    node, _ = sync.kubelet.node_of(sync.pod)
    asked = _requested(sync.pod, "memory", {}) // 1000
    capacity = _milli(node["status"]["allocatable"], "memory") // 1000
    figures = f"requested: {asked}, used: {max(capacity - asked + 1, 0)}, capacity: {capacity}"
    return f"{MESSAGES['Deferred']}: memory, {figures}"


def total(amounts):
    return sum(map(Quantity, amounts), Quantity("0"))


def _admit(sync, wanted):
    """Return (reason, message); a reason of None accepts the new size."""
    refused, message = sync.memory.infeasible
    if refused == wanted:  # A kubelet never tries an infeasible size again.
        return "Infeasible", message
    scripted = sync.kubelet.scripted_answer(sync.pod)
    if scripted[0] or wanted == sync.memory.allocated:
        return scripted
    for resource, manager in _STATIC_MANAGERS.items():
        if (
            sync.pod["status"]["qosClass"] == "Guaranteed"
            and sync.rule(f"static-{resource}")
            and any(_differ(resource, new, sync.memory.allocated[n]) for n, new in wanted.items())
        ):
            return "Infeasible", f"Resize is infeasible for Guaranteed Pods alongside {manager}"
    return _fit(sync.pod, *sync.kubelet.node_of(sync.pod))


def _apply(sync):
    """Give the containers what is allocated, or return (reason, message)."""
    allocated, applied = sync.memory.allocated, sync.memory.applied
    running = [name for name in allocated if "running" in sync.entries[name]["state"]]
    restarting = [
        name
        for name in running
        if any(
            policy["restartPolicy"] == "RestartContainer"
            and _differ(policy["resourceName"], allocated[name], applied[name])
            for policy in sync.containers[name].get("resizePolicy", ())
        )
    ]
    rule = allocated != applied and sync.rule("slow-resize")
    if rule and not sync.has_waited("resize", rule.details.seconds):
        return "InProgress", None
    if errors := _below_usage(sync, [name for name in running if name not in restarting]):
        listed = errors[0] if len(errors) == 1 else f"[{', '.join(errors)}]"
        return "Error", f"cannot decrease memory limits: {listed}"
    sync.memory.applied = dict(allocated)
    for name in restarting:
        sync.restart(name)
    return None, None


def _below_usage(sync, names):
    """The kubelet's complaints about memory limits that would go down below what is in use."""

    def limits(resources):
        found = {n: _milli(resources[n].get("limits"), "memory") // 1000 for n in sync.main}
        # The pod has a limit only if every container has one.
        is_limited = all("memory" in each.get("limits", ()) for each in resources.values())
        return {"pod": sum(found.values()) * is_limited} | {
            f'container "{name}"': found[name] for name in names if name in found
        }

    rules = {f'container "{name}"': sync.rule("usage", name) for name in names}
    used = {what: rule.details.bytes for what, rule in rules.items() if rule}
    used["pod"] = sum(used.values())
    old = limits(sync.memory.applied)
    return [
        f"attempting to set {what} memory limit ({new}) below current usage ({used[what]})"
        for what, new in limits(sync.memory.allocated).items()
        if 0 < new <= used.get(what, 0) and not 0 < old[what] <= new
    ]


def _note_completion(sync):
    containers = [
        {"name": name, "resources": each.get("resources", {})}
        for name, each in sync.containers.items()
    ]
    text = json.dumps({"containers": containers}, separators=(",", ":"))
    sync.events.append(("Normal", "ResizeCompleted", f"Pod resize completed: {text}"))


def _differ(resource, one, other):
    return any(
        _milli(one.get(side), resource) != _milli(other.get(side), resource)
        for side in ("requests", "limits")
    )


def _fit(pod, node, pods):
    """Return (answer, message) by the node's room; (None, None) if the new size fits."""
    neighbours = [
        other
        for other in pods
        if other["spec"]["nodeName"] == node["metadata"]["name"]
        and other["metadata"]["uid"] != pod["metadata"]["uid"]
        and other["status"]["phase"] not in ("Succeeded", "Failed")
    ]
    verdict = None, None
    for resource, scale in (("memory", 1000), ("cpu", 1)):
        capacity = _milli(node["status"]["allocatable"], resource) // scale
        asked = -(-_requested(pod, resource, {}) // scale)
        used = sum(_requested(other, resource, other["status"]) for other in neighbours) // scale
        if asked > capacity:
            figures = f"{resource}, requested: {asked}, capacity: {capacity}"
            return "Infeasible", f"{MESSAGES['Infeasible']}: {figures}"
        if asked + used > capacity:
            figures = f"{resource}, requested: {asked}, used: {used}, capacity: {capacity}"
            verdict = "Deferred", f"{MESSAGES['Deferred']}: {figures}"
    return verdict


def _pairs(pod, status):
    for spec_key, status_key in CONTAINER_LISTS.items():
        yield from zip(pod["spec"].get(spec_key, ()), status.get(status_key, ()), strict=False)


def _requested(pod, resource, status):
    """A pod's request in thousandths: what `status` has allocated, or else what the spec asks."""
    started = (entry for _, entry in _pairs(pod, status) if "resources" in entry)
    allocated = {entry["name"]: entry.get("allocatedResources") for entry in started}

    def of(container):
        asked = container.get("resources", {}).get("requests")
        return _milli(allocated.get(container["name"], asked), resource)

    sidecars = peak = 0
    for container in pod["spec"].get("initContainers", ()):
        peak = max(peak, sidecars + of(container))
        sidecars += of(container) if container.get("restartPolicy") == "Always" else 0
    running = sidecars + sum(map(of, pod["spec"]["containers"]))
    return max(peak, running) + _milli(pod["spec"].get("overhead"), resource)


def _milli(amounts, resource):
    return Quantity((amounts or {}).get(resource, "0")).ceil_milli()
