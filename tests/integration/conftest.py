"""The sandbox deploys anew for each story. A real Juju deploys once, and is reset after each."""

import pytest
import yaml

from tests.sandbox import TESTER

from .backends import UNITS

OPTIONS = yaml.safe_load((TESTER / "charmcraft.yaml").read_text())["config"]["options"]


@pytest.fixture(scope="module")
def on_real_juju(request, tmp_path_factory):
    from .backends import real, with_jubilant, with_pytest_operator

    charm = real.pack(tmp_path_factory.mktemp("source"))
    if request.config.getoption("--backend") == "jubilant":
        import jubilant

        with jubilant.temp_model() as juju:
            yield from _deployed(with_jubilant.Jubilant(juju, charm))
    else:
        ops_test, loop = map(request.getfixturevalue, ("ops_test", "event_loop"))
        yield from _deployed(with_pytest_operator.PytestOperator(ops_test, loop, charm))


def _deployed(backend):
    backend.deploy()
    backend.trust(True)
    yield backend


@pytest.fixture
def app(request):
    """A `Backend` whose application is trusted, has two units, and has no option set."""
    if request.config.getoption("--backend") == "sandbox":
        from .backends.sandbox import Sandbox

        backend = Sandbox(request.getfixturevalue("juju"))
        backend.deploy(trust=True)
        yield backend
    else:
        backend = request.getfixturevalue("on_real_juju")
        yield backend
        backend.trust(True)
        backend.scale(UNITS)
        backend.config(dict.fromkeys(OPTIONS))
