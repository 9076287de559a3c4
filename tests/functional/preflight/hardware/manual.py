"""Run the how-tos' examples with tester-charm, whose options carry the container's name."""

import ops

from tests.docs_examples import blocks, juju_configs


def juju_config(app, page, number):
    """Run a page's nth `juju config` command."""
    options = juju_configs(page)[number]
    prefixed = {k if k == "pod-overrides" else f"workload-{k}": v for k, v in options.items()}
    return app.config(prefixed)


def blocked_as_on(page):
    message = blocks(page, "text")[0].strip().replace("lower gpu", "lower workload-gpu")
    return ops.BlockedStatus(message)
