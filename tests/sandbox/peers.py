"""An application's peer relation: its databags, and the hooks that a change to them causes."""

import copy

RELATION_ID = 1


class Peers:
    def __init__(self, app, endpoint):
        self.endpoint = endpoint
        self.databags = {app: {}}
        """By the name of the unit or of the application."""
        self.due = {}
        """For each unit's name, the databags whose change it has yet to hear of."""
        self._app = app

    def join(self, unit):
        self.databags.setdefault(unit, {})
        self.due.setdefault(unit, [])

    def leave(self, unit):
        self.databags.pop(unit, None)
        self.due.pop(unit, None)

    def as_seen_by(self, unit):
        """What the launcher needs for the hook tools, or None before relation-created."""
        if unit in self.databags:
            return {"id": f"{self.endpoint}:{RELATION_ID}", "data": copy.deepcopy(self.databags)}
        return None

    def commit(self, databags):
        """Store what a hook has written. A unit does not hear of its own databag."""
        for owner, databag in databags.items():
            if databag != self.databags[owner]:
                self.databags[owner] = databag
                for unit, due in self.due.items():
                    if unit != owner and owner not in due:
                        due.append(owner)

    def environment(self, hook, remote=None):
        if not hook.startswith(f"{self.endpoint}-relation-"):
            return {}
        return {
            "JUJU_RELATION": self.endpoint,
            "JUJU_RELATION_ID": f"{self.endpoint}:{RELATION_ID}",
            "JUJU_REMOTE_APP": self._app,
            **({"JUJU_REMOTE_UNIT": remote} if remote and remote != self._app else {}),
        }
