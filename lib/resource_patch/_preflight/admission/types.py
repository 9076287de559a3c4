"""The fields of admission's objects that we use. Import this only under `TYPE_CHECKING`."""

from __future__ import annotations

from typing_extensions import Required, TypedDict

from ..._kube.types import Object, ResourceList


class Scope(TypedDict, total=False, closed=True):
    scopeName: Required[str]
    operator: Required[str]
    values: list[str]


class ResourceQuotaSpec(TypedDict, total=False, closed=True):
    hard: ResourceList
    scopes: list[str]
    scopeSelector: dict[str, list[Scope]]


class LimitRangeItem(TypedDict, total=False, closed=True):
    type: Required[str]
    min: ResourceList
    max: ResourceList
    default: ResourceList
    defaultRequest: ResourceList
    maxLimitRequestRatio: ResourceList


ResourceQuota = Object[ResourceQuotaSpec, dict[str, ResourceList]]
LimitRange = Object[dict[str, list[LimitRangeItem]], None]
