"""Short ways to write the objects that the hardware rules read."""

DRIVER = "gpu.example.com"
FINALIZER = "resource.kubernetes.io/delete-protection"


def device(name, *, consumes=None, taints=None, memory=None, **attributes):
    """`consumes` maps a counter set to its counters."""
    kinds = {str: "string", int: "int", bool: "bool"}
    entry = {
        "name": name,
        "attributes": {
            key: value if isinstance(value, dict) else {kinds[type(value)]: value}
            for key, value in attributes.items()
        },
    }
    if memory:
        entry["capacity"] = {"memory": {"value": memory}}
    if consumes:
        entry["consumesCounters"] = _counter_sets(consumes, "counterSet")
    if taints:
        entry["taints"] = taints
    return entry


def card(name, **attributes):
    """A 40Gi card that offers itself whole, in halves or in quarters; and its counters."""
    devices = [
        device(
            f"{name}-{size}-{start // width}",
            consumes={name: {f"part-{part}": 1 for part in range(start, start + width)}},
            memory=f"{10 * width}Gi",
            size=size,
            card=name,
            **attributes,
        )
        for size, width in (("whole", 4), ("half", 2), ("quarter", 1))
        for start in range(0, 4, width)
    ]
    return devices, {name: {f"part-{part}": 1 for part in range(4)}}


def _counter_sets(sets, name_field):
    return [
        {name_field: name, "counters": {key: {"value": str(n)} for key, n in counters.items()}}
        for name, counters in sets.items()
    ]


def resource_slice(
    pool, devices, counters=None, *, name=None, driver=DRIVER, generation=1, of=1, **reach
):
    """A slice of a pool; the pool is named after its node unless `reach` says otherwise."""
    spec = {
        "driver": driver,
        "pool": {"name": pool, "generation": generation, "resourceSliceCount": of},
        "devices": devices,
        **(reach or {"nodeName": pool}),
    }
    if counters:
        spec["sharedCounters"] = _counter_sets(counters, "name")
    return {"kind": "ResourceSlice", "metadata": {"name": name or pool}, "spec": spec}


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name="gpu", *expressions):
    spec = {"selectors": selectors(*expressions)}
    return {"kind": "DeviceClass", "metadata": {"name": name}, "spec": spec}


def ask(count=1, *expressions, device_class="gpu", **fields):
    """The body of a request or a subrequest; a count of "All" asks for all."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {
        "deviceClassName": device_class,
        "selectors": selectors(*expressions),
        **amount,
        **fields,
    }


def claim_spec(constraints=(), **requests):
    """Each request is an `ask`, or a list of them for `firstAvailable`."""
    entries = [
        {"name": name, "exactly": body}
        if isinstance(body, dict)
        else {"name": name, "firstAvailable": [{"name": f"o{i}", **x} for i, x in enumerate(body)]}
        for name, body in requests.items()
    ]
    return {"devices": {"requests": entries, "constraints": list(constraints)}}


def template(name, spec):
    return {"kind": "ResourceClaimTemplate", "metadata": {"name": name}, "spec": {"spec": spec}}


def claim(name, spec, namespace=None):
    metadata = {"name": name, "namespace": namespace}
    return {"kind": "ResourceClaim", "metadata": metadata, "spec": spec}


def allocation(pool, *devices, driver=DRIVER, request="r"):
    results = [{"request": request, "driver": driver, "pool": pool, "device": d} for d in devices]
    return {"devices": {"results": results}}


def topology(node, *zones, policy="single-numa-node", scope="container"):
    """Each zone maps a resource to (available, allocatable), or (..., capacity)."""
    return {
        "kind": "NodeResourceTopology",
        "metadata": {"name": node},
        "attributes": [
            {"name": "topologyManagerPolicy", "value": policy},
            {"name": "topologyManagerScope", "value": scope},
        ],
        "zones": [
            {
                "name": f"node-{number}",
                "type": "Node",
                "resources": [
                    {
                        "name": resource,
                        "available": str(amounts[0]),
                        "allocatable": str(amounts[1]),
                        "capacity": str(amounts[-1]),
                    }
                    for resource, amounts in zone.items()
                ],
            }
            for number, zone in enumerate(zones)
        ],
    }
