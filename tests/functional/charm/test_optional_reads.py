"""A read that only fills the cache has no say in a unit's status."""

import pytest

from .operating import ACTIVE, deploy


@pytest.mark.parametrize("fault", [403, 503])
def test_an_untrusted_charm_with_nothing_to_set_is_active_without_its_pod(juju, proxy, fault):
    app = deploy(juju, trust=False)
    app.proxy = proxy
    proxy.inject(fault, when=lambda request: "/pods/" in request.path, times=None)
    assert app.fire("update-status").status == ACTIVE
    assert proxy.injected
