"""One random cluster whose applications all change, and every order in which that could go.

Amounts are in MiB of memory. Nothing here uses the library.
"""

import dataclasses
import random
from typing import NamedTuple


@dataclasses.dataclass
class App:
    name: str
    namespace: str
    homes: list
    """Each unit's node."""
    old: int
    new: int
    mode: str = "recreate"
    """Or "in-place", or "by hand": its template is changed behind a partition, with no check."""
    pin: str | None = None
    has_volumes: bool = False
    is_terminating: bool = False
    """Whether somebody has deleted its highest unit, which is slow to go."""


class Pod(NamedTuple):
    app: str
    unit: int
    size: int
    node: str | None
    """For a pod that is to be created, the only node that it may have."""


class Case:
    def __init__(self, seed):
        self.seed, self.name = seed, f"m{seed}"
        rng = random.Random(seed)
        has_quota = rng.random() < 0.25
        self.namespaces = [self.name] if has_quota else [self.name, f"{self.name}-other"]
        nodes = [f"{self.name}-n{n}" for n in range(rng.choice([1, 2, 2, 3]))]
        self.apps = [self._app(rng, f"app{n}", nodes) for n in range(rng.choice([2, 2, 3, 4]))]
        self.together = rng.random() < 0.5
        """Whether the hooks run at the same moment, or else each during the others' rollouts."""
        self.sidecar = rng.randint(10, 99) if has_quota and rng.random() < 0.6 else 0
        """What a webhook has begun to add to each new pod."""

        self.memory, self.leaving, self.attachments = {}, {}, {}
        for node in nodes:
            here = [app for app in self.apps for home in app.homes if home == node]
            growths = [max(app.new - app.old, 0) + self.sidecar for app in here]
            spare = sum(each for each in growths if rng.random() < 0.75)
            spare += rng.choice([0, 0, 0, -1, rng.randint(1, 900), rng.randint(1, 1800)])
            self.leaving[node] = rng.randint(100, 500) if rng.random() < 0.15 else 0
            self.memory[node] = sum(app.old for app in here) + max(spare, 1) + self.leaving[node]
        if rng.random() < 0.15:
            for app in self.apps:
                app.has_volumes = app is self.apps[-1] or rng.random() < 0.5
            for node in nodes:
                used = sum(app.homes.count(node) for app in self.apps if app.has_volumes)
                self.attachments[node] = used + rng.choice([0, 0, 1])
        self.quota = None
        if has_quota:
            growing = [app for app in self.apps if rng.random() < 0.75]
            self.quota = sum(app.old * len(app.homes) for app in self.apps) + sum(
                (max(app.new - app.old, 0) + self.sidecar) * len(app.homes) for app in growing
            )

        first = self.apps[0]
        if not self.sidecar and rng.random() < 0.2:
            first.is_terminating = True
        elif rng.random() < 0.15:
            mode, first.mode = first.mode, "by hand"
            if self.stranding([first]):
                first.mode = mode

    def _app(self, rng, name, nodes):
        homes, old = rng.choices(nodes, k=rng.choice([1, 1, 2])), rng.randint(100, 900)
        app = App(name, rng.choice(self.namespaces), homes, old, old + rng.randint(1, old))
        if rng.random() < 0.2:
            app.mode = "in-place"
        elif rng.random() < 0.1:
            app.new = old // 2
        if len(set(homes)) == 1 and rng.random() < 0.25:
            app.pin = homes[0]
        return app

    def app(self, name):
        return next(app for app in self.apps if app.name == name)

    def stranding(self, changing):
        """Return the running pods and one more that has no room, if any order leads to that."""
        plans = [self._plan(app, app in changing) for app in self.apps]
        start = frozenset(
            Pod(app.name, unit, app.old, node)
            for app in self.apps
            for unit, node in enumerate(app.homes)
        )
        todo, seen = [(start, (0,) * len(plans))], set()
        while todo:
            pods, progress = state = todo.pop()
            if state in seen:
                continue
            seen.add(state)
            for index, (plan, done) in enumerate(zip(plans, progress, strict=True)):
                if done == len(plan):
                    continue
                action, new = plan[done]
                after = (*progress[:index], done + 1, *progress[index + 1 :])
                rest = frozenset(pod for pod in pods if pod[:2] != new[:2])
                if action == "resize":
                    new = new._replace(node=next(iter(pods - rest)).node)
                if action == "delete":
                    todo.append((rest, after))
                elif nodes := self._nodes_for(new, rest):
                    todo += [(rest | {new._replace(node=node)}, after) for node in nodes]
                else:
                    return rest, new
        return None

    def _plan(self, app, changes):
        def replace(unit, size):
            return [(action, Pod(app.name, unit, size, app.pin)) for action in ("delete", "create")]

        units = list(reversed(range(len(app.homes))))
        if changes and app.mode != "in-place":
            return [step for unit in units for step in replace(unit, app.new + self.sidecar)]
        plan = replace(units[0], app.old) if app.is_terminating else []
        return plan + [("resize", Pod(app.name, n, app.new, None)) for n in units if changes]

    def _nodes_for(self, new, pods):
        if self.quota is not None and new.size + sum(pod.size for pod in pods) > self.quota:
            return []

        def has_room(node):
            here = [new, *(pod for pod in pods if pod.node == node)]
            volumes = sum(self.app(pod.app).has_volumes for pod in here)
            used = self.leaving[node] + sum(pod.size for pod in here)
            return used <= self.memory[node] and volumes <= self.attachments.get(node, 0)

        return [node for node in self.memory if new.node in (None, node) and has_room(node)]
