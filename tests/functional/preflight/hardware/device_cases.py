"""Seeded random inventories and claims. Each has its own nodes, driver and namespace."""

import dataclasses
import random

from tests.unit.preflight.hardware import manifests

TAINT = {"key": "example.com/unhealthy", "value": "yes", "effect": "NoSchedule"}


@dataclasses.dataclass
class Case:
    seed: int
    replicas: int
    nodes: dict
    """The cpu of each."""
    objects: list
    held: list
    """The allocations of other tenants' claims."""
    old_claims: list
    new_claims: list

    @property
    def name(self):
        return f"case-{self.seed}"

    @property
    def has_partitions(self):
        return any("sharedCounters" in each.get("spec", ()) for each in self.objects)


def generate(seed):
    return _Generator(seed).case()


class _Generator:
    def __init__(self, seed):
        self.seed = seed
        self.rng = random.Random(seed)
        self.name = f"case-{seed}"
        self.driver = f"{self.name}.example.com"
        self.attributes = f"device.attributes['{self.driver}']"
        self.partitioned = self.chance(0.5)
        self.objects = []
        self.held = []

    def chance(self, probability):
        return self.rng.random() < probability

    def case(self):
        rng = self.rng
        count = rng.randint(1, 3)
        nodes = {
            f"{self.name}-n{i}": "500m" if i and self.chance(0.2) else "4" for i in range(count)
        }
        for node in nodes:
            self.add_pool(node, rng.randint(1, 3 if self.partitioned else 5), {"nodeName": node})
        if self.chance(0.15):
            self.add_shared_pool(list(nodes))
        if self.chance(0.1):
            selector = {"driver": self.driver, "pool": rng.choice(list(nodes))}
            if self.chance(0.6):
                selector["device"] = "gpu0-whole-0" if self.partitioned else "gpu0"
            spec = {"deviceSelector": selector, "taint": TAINT}
            self.objects.append(
                {"kind": "DeviceTaintRule", "metadata": {"name": self.name}, "spec": spec}
            )
        ours = f"device.driver == '{self.driver}'"
        self.objects += [
            manifests.device_class(self.name, ours),
            manifests.device_class(f"{self.name}-a100", ours, f"{self.attributes}.model == 'a100'"),
        ]
        old = []
        if self.chance(0.5):
            expressions = [self.size()] if self.partitioned else []
            request = manifests.ask(1, *expressions, device_class=self.name)
            old = [self.add_claim("old", manifests.claim_spec(r=request))]
        new = [self.add_claim(f"new{i}", self.claim_spec()) for i in range(1 + self.chance(0.2))]
        if old and self.chance(0.15):
            new += old
        return Case(
            self.seed, rng.choice((1, 1, 2, 2, 3)), nodes, self.objects, self.held, old, new
        )

    # The inventory

    def add_pool(self, pool, cards, reach):
        parts = [self.card(f"gpu{index}", pool) for index in range(cards)]
        if not self.chance(0.25):
            counters = {name: value for _, sets in parts for name, value in sets.items()}
            parts = [([device for devices, _ in parts for device in devices], counters)]
        expected = len(parts) + self.chance(0.02)
        for index, (devices, counters) in enumerate(parts):
            self.add_slice(pool, index, devices, counters, generation=2, of=expected, **reach)
        if self.chance(0.2):
            stale = [manifests.device(f"gone{i}", **self.traits(), size="whole") for i in range(3)]
            self.add_slice(pool, "stale", stale, None, generation=1, **reach)

    def add_shared_pool(self, nodes):
        pool = f"{self.name}-fabric"
        if self.chance(0.5):
            near = self.rng.sample(nodes, self.rng.randint(1, len(nodes)))
            requirement = {"key": "kubernetes.io/hostname", "operator": "In", "values": near}
            terms = [{"matchExpressions": [requirement]}]
            self.add_pool(pool, 2, {"nodeSelector": {"nodeSelectorTerms": terms}})
            return
        devices, counters = self.card("gpu0", pool)
        devices = [{**device, "nodeName": self.rng.choice(nodes)} for device in devices]
        self.add_slice(pool, 0, devices, counters, perDeviceNodeSelection=True)

    def add_slice(self, pool, suffix, devices, counters, **fields):
        name = f"{pool}-{suffix}"
        self.objects.append(
            manifests.resource_slice(
                pool, devices, counters, name=name, driver=self.driver, **fields
            )
        )

    def traits(self):
        traits = {
            "model": self.rng.choice(("a100", "a100", "t4")),
            "numa": self.rng.randrange(3),
            "release": {"version": self.rng.choice(("1.9.5", "1.10.0", "2.0.0-rc.1"))},
        }
        return {**traits, "ecc": self.chance(0.8)} if self.chance(0.7) else traits

    def card(self, name, pool):
        if self.partitioned and self.chance(0.85):
            devices, counters = manifests.card(name, **self.traits())
            if self.chance(0.3):
                self.rng.shuffle(devices)
        else:
            memory = self.rng.choice(("16Gi", "40Gi", "80Gi"))
            traits = {**self.traits(), "size": "whole", "card": name}
            devices, counters = [manifests.device(name, memory=memory, **traits)], {}
        if self.chance(0.25):
            taint = {**TAINT, "effect": self.rng.choice(("NoSchedule", "NoExecute"))}
            for device in devices if self.chance(0.7) else [self.rng.choice(devices)]:
                device["taints"] = [taint]
        if self.chance(0.4 if counters else 0.2):
            taken = self.rng.choice(devices)["name"]
            self.held.append(manifests.allocation(pool, taken, driver=self.driver))
        return devices, counters

    # The claims

    def add_claim(self, name, spec):
        if self.chance(0.15):
            self.objects.append(manifests.claim(name, spec))
            return {"name": name, "resourceClaimName": name}
        self.objects.append(manifests.template(name, spec))
        return {"name": name, "resourceClaimTemplateName": name}

    def claim_spec(self):
        constrained = self.chance(0.3)
        requests = {}
        for index in range(1 + self.chance(0.25)):
            if self.chance(0.2):
                requests[f"r{index}"] = [
                    self.ask(constrained) for _ in range(self.rng.randint(2, 3))
                ]
            else:
                admin = {"adminAccess": True} if self.chance(0.03) else {}
                requests[f"r{index}"] = self.ask(constrained, **admin)
        constraints = []
        if constrained:
            attribute = self.rng.choice(("numa", "numa", "card", "card", "release", "ecc"))
            names = [
                f"{name}/o0" if isinstance(body, list) and self.chance(0.5) else name
                for name, body in requests.items()
                if self.chance(0.4)
            ]
            constraints.append({"matchAttribute": f"{self.driver}/{attribute}", "requests": names})
        return manifests.claim_spec(constraints, **requests)

    def ask(self, constrained, **fields):
        # A constraint decides little unless it binds several devices that would otherwise do.
        weights = (2, 14, 3, 1) if constrained else (14, 4, 1, 2)
        count = self.rng.choices((1, 2, 3, "All"), weights)[0]
        expressions = [self.size()] if self.partitioned and self.chance(0.8) else []
        if self.chance(0.1 if constrained else 0.5):
            expressions.append(self.selector())
        if self.chance(0.3):
            exists = {"key": TAINT["key"], "operator": "Exists"}
            wrong = {**TAINT, "value": "no"}
            fields["tolerations"] = [
                self.rng.choice((exists, TAINT, wrong, {"operator": "Exists"}))
            ]
        device_class = f"{self.name}-a100" if self.chance(0.2) and not constrained else self.name
        return manifests.ask(count, *expressions, device_class=device_class, **fields)

    def size(self):
        size = self.rng.choice(("whole", "half", "half", "quarter", "quarter"))
        return f"{self.attributes}.size == '{size}'"

    def selector(self):
        gpu, memory = self.attributes, f"device.capacity['{self.driver}'].memory"
        return self.rng.choice(
            (
                f"{gpu}.model == 'a100'",
                f"{gpu}.model in ['t4', 'l4']",
                f"{gpu}.numa == 0",
                f"{gpu}.release.isGreaterThan(semver('1.9.5'))",
                f"{gpu}.release.compareTo(semver('2.0.0')) < 0",
                f"{memory}.compareTo(quantity('20Gi')) >= 0",
                f"{memory}.isLessThan(quantity('41G'))",
                f"has({gpu}.ecc) && {gpu}.ecc",
                f"{gpu}.?ecc.orValue(true)",
                f"cel.bind(gpu, {gpu}, gpu.numa == 1 || gpu.model == 'a100')",
                "!has(device.attributes['other.example.com'].reserved)",
                f"{gpu}.ecc",  # An error on a device that lacks it.
            )
        )
