"""kubectl's rules for kubeconfigs. No test here sends a request."""

import json
import sys

import pytest

from resource_patch._cli.connect.kubeconfig import Context, load_context
from resource_patch._cli.connect.session import Session
from resource_patch._cli.failure import Failure
from resource_patch._errors import NoCredentials

CLUSTER = {"server": "https://127.0.0.1:0"}


def write(path, current=None, **entries):
    config = {
        f"{kind}s": [{"name": name, kind: entry} for name, entry in named.items()]
        for kind, named in entries.items()
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({**config, "current-context": current}))
    return str(path)


def test_the_first_file_to_set_a_name_wins_and_paths_are_its_own(monkeypatch, tmp_path):
    first = write(tmp_path / "a" / "config", user={"me": {"client-key": "key.pem"}})
    second = write(
        tmp_path / "b" / "config",
        "prod",
        user={"me": {"token": "shadowed"}},
        cluster={"c": {**CLUSTER, "certificate-authority": "ca.pem"}},
        context={"prod": {"cluster": "c", "user": "me", "namespace": "n"}, "dev": {"cluster": "c"}},
    )
    third = write(tmp_path / "c" / "config", "dev")
    monkeypatch.setenv("KUBECONFIG", f"{first}::absent:{second}:{third}")

    cluster = {**CLUSTER, "certificate-authority": f"{tmp_path}/b/ca.pem"}
    user = {"client-key": f"{tmp_path}/a/key.pem"}
    assert load_context(None, None) == ("prod", "n", cluster, user)
    assert load_context(None, "dev") == ("dev", "default", cluster, {})
    assert load_context(second, None).user == {"token": "shadowed"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"", "no current context"),
        (b"token: 'secret", "not valid YAML near line 1"),
        (b"\xff\xfe\x00", "not valid YAML"),
        (b"[1]", "is not a kubeconfig"),
        (b"users: 3", "malformed entry under users"),
        (b"users: [{name: a, user: {exec: {args: []}}}]", "malformed entry under users"),
        (b"{current-context: prud, contexts: [{name: prod}]}", "did you mean prod?"),
        (b"{current-context: a, contexts: [{name: a}]}", "no cluster with a server"),
    ],
)
def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text, words):
    (tmp_path / "config").write_bytes(text)
    with pytest.raises(Failure, match=words) as raised:
        load_context("config", None)
    assert (raised.value.code, "secret" in str(raised.value)) == (2, False)


def plugin(code):
    return {"exec": {"command": sys.executable, "args": ["-c", code]}}


@pytest.mark.parametrize(
    ("user", "error", "words"),
    [
        ({"exec": {"command": "./absent", "installHint": "get it"}}, NoCredentials, "get it"),
        (plugin("exit(4)"), NoCredentials, "exited with 4"),
        (plugin("print('hello')"), NoCredentials, "printed no credentials"),
        ({"tokenFile": "absent"}, NoCredentials, "cannot read absent"),
        ({"client-certificate": "/absent", "client-key": "/absent"}, NoCredentials, "No such file"),
        ({"auth-provider": {"name": "gcp"}}, NoCredentials, "'gcp' is not supported"),
        ({"client-certificate-data": "eA=="}, Failure, "has no client-key"),
        ({"token": "x", "as": "admin"}, Failure, "impersonates"),
        ({"exec": {"command": "x", "env": 3}}, Failure, "malformed"),
    ],
)
def test_unusable_credentials_are_explained(user, error, words):
    with pytest.raises(error, match=words):
        Session(Context("prod", "default", CLUSTER, user))
