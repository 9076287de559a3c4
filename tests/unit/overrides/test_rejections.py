"""The API server's refusals of an overridden template, as Kubernetes 1.34 words them."""

import pytest

from resource_patch._errors import Rejected
from resource_patch._reconcile.outcome import rejection

PREFERRED = "affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution[0]"
ONE_OF = "must specify one of: `resourceClaimName`, `resourceClaimTemplateName`"
RANGE = "Invalid value: 200: must be in the range 1-100"
LONG = f'Invalid value: "x": {"because " * 12}'


@pytest.mark.parametrize(
    ("field", "message", "expected"),
    [
        ("tolerations[0].effect", "Required value", "tolerations[0].effect: Required value"),
        (f"{PREFERRED}.weight", RANGE, f"...weight: {RANGE}"),
        ("annotations[a.io/b]", LONG, f"annotations[a.io/b]: {LONG}"),
        (
            "resourceClaims[0]",
            f'Invalid value: {{"Name":"a","ResourceClaimName":null}}: {ONE_OF}',
            f"resourceClaims[0]: {ONE_OF}",
        ),
    ],
)
def test_a_status_keeps_the_reason(field, message, expected):
    causes = [{"field": f"spec.template.spec.{field}", "message": message}]
    error = Rejected("invalid", {"details": {"causes": causes}})
    assert str(rejection(error)) == f"Kubernetes refuses {expected}"
