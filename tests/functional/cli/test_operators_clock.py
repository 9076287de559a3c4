"""`status` goes by the API server's clock, whatever the operator's says."""

import json
import time

from resource_patch._cli import main

from .picture import deploy_model


def test_a_wrong_clock_changes_nothing(cluster, operator, monkeypatch, capsys):
    def applications():
        main(["status", "-m", "prod", "--kubeconfig", operator.env["KUBECONFIG"], "--format=json"])
        found = json.loads(capsys.readouterr().out)["applications"]
        return [(each["state"], each["rollback"]) for each in found]

    deploy_model(cluster)
    expected = applications()
    assert {"OOM loop", "rolled back"} <= {state for state, _ in expected}
    real = time.time
    for skew in (-5 * 3600, 5 * 3600):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda skew=skew: real() + skew)
            assert applications() == expected
