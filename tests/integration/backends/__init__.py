"""What a story may do with tester-charm, and one module for each thing that can do it."""

import abc
from typing import NamedTuple

APP = "tester"
UNITS = 2


class Status(NamedTuple):
    name: str
    message: str = ""


class Backend(abc.ABC):
    """One application in one model. Each method that changes it returns once it has settled."""

    @abc.abstractmethod
    def deploy(self):
        """Deploy `UNITS` units, without trust."""

    @abc.abstractmethod
    def trust(self, is_trusted):
        """`juju trust`, or `juju trust --remove`."""

    @abc.abstractmethod
    def config(self, options):
        """`juju config`. None resets an option."""

    @abc.abstractmethod
    def scale(self, units):
        """`juju scale-application`."""

    @abc.abstractmethod
    def refresh(self):
        """`juju refresh`, to a new revision of the same charm."""

    @abc.abstractmethod
    def run(self, action, **params):
        """Run an action on unit 0, and return its results."""

    @abc.abstractmethod
    def statuses(self):
        """Each unit's `Status`."""

    @abc.abstractmethod
    def pods(self):
        """Each unit's pod, as JSON."""

    @abc.abstractmethod
    def can_resize(self):
        """Whether this Kubernetes can resize a running pod."""
