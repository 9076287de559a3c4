"""Label selectors: for nodes, for pods, and for the namespaces that those pods are in."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from lightkube import operators

from . import kinds
from .client import Api
from .objects import labels_of, name_of

if TYPE_CHECKING:
    from . import types as k8s


class Labelled(Protocol):
    """What a NodeSelector asks about a node."""

    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...


class Requirement(NamedTuple):
    """One condition on one label."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def of(cls, expression: k8s.SelectorRequirement) -> Requirement:
        """Read an entry of `matchExpressions` or `matchFields`."""
        return cls(expression["key"], expression["operator"], tuple(expression.get("values") or ()))

    def holds(self, labels: Mapping[str, str]) -> bool:
        """Report whether the labels meet it; an operator that we do not know matches nothing."""
        value = labels.get(self.key)
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        return len(self.values) == 1 and compares(self.operator, value, self.values[0])

    def __str__(self) -> str:
        """Spell it as a `labelSelector` query does."""
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


Selector = tuple[Requirement, ...]


def compares(operator: str, left: str | None, right: str | None) -> bool:
    """Apply `Gt` or `Lt` to two integers held as text; anything else is false."""
    if not all(re.fullmatch(r"[+-]?[0-9]{1,19}", text or "") for text in (left, right)):
        return False
    difference = int(left or "") - int(right or "")
    return difference > 0 if operator == "Gt" else operator == "Lt" and difference < 0


def selector_of(label_selector: k8s.LabelSelector) -> Selector:
    """Read a LabelSelector; an empty one matches everything."""
    equal = sorted((label_selector.get("matchLabels") or {}).items())
    return (
        *(Requirement(key, "In", (value,)) for key, value in equal),
        *map(Requirement.of, label_selector.get("matchExpressions") or ()),
    )


def as_labels(selector: Selector) -> dict[str, object]:
    """Return lightkube's `labels` for at least what a selector matches: one condition a key."""
    labels: dict[str, object] = {}
    for key, operator, values in selector:
        if operator == "In":
            labels[key] = values[0] if len(values) == 1 else operators.in_(values)
        elif operator == "NotIn":
            labels.setdefault(key, operators.not_in(values))
        elif operator == "Exists":
            labels.setdefault(key, operators.exists())
        elif operator == "DoesNotExist":
            labels.setdefault(key, operators.not_exists())
    return labels


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    """Report whether the labels meet every requirement."""
    return all(requirement.holds(labels) for requirement in selector)


def tolerates(tolerations: Iterable[k8s.Toleration], taint: k8s.Taint) -> bool:
    """Report whether any toleration covers a taint; an empty key or effect is a wildcard."""
    return any(
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and _covers_value(toleration, taint.get("value", ""))
        for toleration in tolerations
    )


def _covers_value(toleration: k8s.Toleration, value: str) -> bool:
    operator = toleration.get("operator") or "Equal"
    if operator == "Equal":
        return toleration.get("value", "") == value
    return operator == "Exists" or compares(operator, value, toleration.get("value"))


def node_matches(node_selector: k8s.NodeSelector, node: Labelled, *, fields: bool = True) -> bool:
    """Report whether a node meets one of a NodeSelector's terms; an empty term matches nothing."""
    for term in node_selector.get("nodeSelectorTerms") or ():
        on_labels = tuple(map(Requirement.of, term.get("matchExpressions") or ()))
        on_fields = tuple(map(Requirement.of, term.get("matchFields") or ()))
        if (
            (on_labels or on_fields)
            and matches(on_labels, node.labels)
            and (not fields or matches(on_fields, {"metadata.name": node.name}))
        ):
            return True
    return False


def describe_node_selector(node_selector: k8s.NodeSelector) -> str:
    """Spell a NodeSelector for people."""
    return " or ".join(
        ", ".join(
            str(Requirement.of(expression))
            for kind in ("matchExpressions", "matchFields")
            for expression in term.get(kind) or ()
        )
        for term in node_selector.get("nodeSelectorTerms") or ()
    )


class Namespaces:
    """The namespaces' labels, read when a selector first asks about them."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._labels: dict[str, Mapping[str, str]] | None = None

    def labels(self, namespace: str) -> Mapping[str, str]:
        """Return one namespace's labels."""
        if self._labels is None:
            self._labels = {
                name_of(item): labels_of(item) for item in self._api.items(kinds.NAMESPACE)
            }
        return self._labels.get(namespace, {})


class Term(NamedTuple):
    """Selects pods, and names the node label whose value puts them in the same domain."""

    selector: Selector | None
    """None selects nothing."""
    namespaces: frozenset[str]
    namespace_selector: Selector | None
    topology_key: str

    @classmethod
    def of(cls, term: k8s.PodAffinityTerm | k8s.TopologySpreadConstraint, owner: k8s.Pod) -> Term:
        """Read a pod's PodAffinityTerm or TopologySpreadConstraint."""
        namespaces = term.get("namespaceSelector")
        own = [owner["metadata"]["namespace"]] if namespaces is None else []
        return cls(
            _pod_selector(term, owner),
            frozenset(term.get("namespaces") or own),
            None if namespaces is None else selector_of(namespaces),
            term.get("topologyKey", ""),
        )

    def selects(self, pod: k8s.Pod, namespaces: Namespaces) -> bool:
        """Report whether a pod is one of those meant."""
        metadata = pod["metadata"]
        by_name = metadata["namespace"] in self.namespaces
        if self.selector is None or (not by_name and self.namespace_selector is None):
            return False
        if not matches(self.selector, metadata.get("labels") or {}):
            return False
        if by_name or not self.namespace_selector:
            return True
        return matches(self.namespace_selector, namespaces.labels(metadata["namespace"]))

    @property
    def query(self) -> str:
        """The selector, as a `labelSelector` query."""
        return ",".join(map(str, self.selector or ()))


def _pod_selector(
    term: k8s.PodAffinityTerm | k8s.TopologySpreadConstraint, owner: k8s.Pod
) -> Selector | None:
    """Return a term's selector, with the owner's values for `matchLabelKeys`.

    They replace the values that the server merged in, which may come from another replica's
    dry run.
    """
    if (label_selector := term.get("labelSelector")) is None:
        return None
    labels = labels_of(owner)
    keys = {"In": term.get("matchLabelKeys"), "NotIn": term.get("mismatchLabelKeys")}
    own = {
        key: Requirement(key, operator, (labels[key],))
        for operator, listed in keys.items()
        for key in listed or ()
        if key in labels
    }
    written = selector_of(label_selector)
    return (*(item for item in written if item.key not in own), *own.values())


def required_terms(
    pod: k8s.Pod, kind: Literal["podAffinity", "podAntiAffinity"]
) -> tuple[Term, ...]:
    """Return a pod's required `podAffinity` or `podAntiAffinity` terms."""
    affinity: k8s.Affinity = pod["spec"].get("affinity") or {}
    rules: k8s.PodAffinity = affinity.get(kind) or {}
    terms = rules.get("requiredDuringSchedulingIgnoredDuringExecution")
    return tuple(Term.of(term, pod) for term in terms) if terms else ()
