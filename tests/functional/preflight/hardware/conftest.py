import pytest

from tests.sandbox import binaries


@pytest.fixture
def cluster(cluster_of, request):
    """The usual cluster; but claims need resource.k8s.io/v1, which came with 1.34."""
    version = binaries.kubernetes_version()
    is_too_old = binaries.minor(version) < 34 and request.path.stem != "test_numa"
    return cluster_of("1.34" if is_too_old else version)
