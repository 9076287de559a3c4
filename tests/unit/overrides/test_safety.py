import dataclasses

import pytest

from resource_patch._overrides.policy import OverridePolicy

from .templates import container, no_user, non_root, plan, pod, refusal

OPT_INS = [field.name for field in dataclasses.fields(OverridePolicy) if field.default is False]
ANY_FIELD = ["metadata", "spec", "container"]
ANYTHING = OverridePolicy(
    **dict.fromkeys(OPT_INS, True), capabilities=["ALL"], config_allow=ANY_FIELD
)
APPARMOR = "container.apparmor.security.beta.kubernetes.io/workload"
PROFILES = ("Unconfined", "RuntimeDefault", "Localhost")
OLD_PROFILES = ("unconfined", "runtime/default", "localhost/strict")


@pytest.mark.parametrize("from_config", [False, True])
@pytest.mark.parametrize(
    ("make", "text", "message"),
    [
        (container, "name: workload", "name cannot be overridden"),
        (container, "image: other", "image cannot"),
        (container, "command: [sh]", "command cannot"),
        (container, "args: null", "args cannot"),
        (container, "ports: [containerPort: 80]", "ports cannot"),
        (container, "env: [{name: A, value: b}]", "env cannot"),
        (container, "envFrom: [secretRef: {name: a}]", "envFrom cannot"),
        (container, "livenessProbe: {$patch: delete}", "livenessProbe cannot"),
        (container, "resizePolicy: []", "resize_policy"),
        (container, "{$patch: replace, tty: true}", "would remove the container's name"),
        (container, "$patch: delete", "would remove the container's name"),
        (container, "$retainKeys: [name]", "image cannot"),
        (container, "volumeMounts: null", "volumeMounts[/charm/bin/pebble] cannot"),
        (container, "volumeMounts: [{mountPath: /data, readOnly: true}]", "[/data] cannot"),
        (container, "volumeMounts: [{mountPath: /data, $patch: delete}]", "[/data] cannot"),
        (container, "volumeMounts: [{mountPath: //x/../data/, name: a}]", "would cover a mount"),
        (container, "volumeMounts: [{mountPath: /charm/container/x, name: a}]", "would cover"),
        (container, "volumeMounts: [{mountPath: /, name: a}]", "would cover"),
        (container, "volumeMounts: [{mountPath: /x, name: charm-data}]", "Juju's volume"),
        (container, "securityContext: {runAsNonRoot: true}", "would stop container workload"),
        (pod, "spec: {securityContext: {runAsNonRoot: true}}", "would stop container charm"),
        (pod, "spec: {containers: [{name: workload, tty: true}]}", "spec.containers cannot"),
        (pod, "spec: {initContainers: []}", "spec.initContainers cannot"),
        (pod, "spec: {ephemeralContainers: [name: a]}", "spec.ephemeralContainers cannot"),
        (pod, "spec: {serviceAccountName: admin}", "spec.serviceAccountName cannot"),
        (pod, "spec: {serviceAccount: admin}", "spec.serviceAccount cannot"),
        (pod, "spec: {automountServiceAccountToken: false}", "automountServiceAccountToken"),
        (pod, "spec: {hostname: a}", "the StatefulSet controller sets it"),
        (pod, "spec: null", "would remove spec.containers"),
        (pod, "spec: {$patch: delete}", "would remove spec.containers"),
        (pod, "spec: {$patch: replace, priorityClassName: a}", "would remove spec.containers"),
        (pod, "spec: {$retainKeys: [containers]}", "cannot be overridden"),
        (pod, "spec: {volumes: [$patch: replace]}", "spec.volumes[charm-data] cannot"),
        (pod, "spec: {volumes: [{name: charm-data, emptyDir: {medium: Memory}}]}", "[charm-data]"),
        (pod, "spec: {volumes: [name: demo-data-0a1b2c3d]}", "[demo-data-0a1b2c3d] cannot"),
        (pod, "spec: {volumes: [name: kube-api-access-x]}", "[kube-api-access-x] cannot"),
        (pod, "metadata: {name: a}", "set only labels and annotations"),
        (pod, "metadata: {finalizers: [a]}", "set only labels and annotations"),
        (pod, "metadata: {labels: {$patch: replace, a: b}}", "app.kubernetes.io/name cannot"),
        (pod, "metadata: {labels: {controller-revision-hash: a}}", "cannot be overridden"),
        (pod, "metadata: {annotations: {unit.juju.is/id: a/0}}", "unit.juju.is/id cannot"),
        (pod, "metadata: {annotations: null}", "juju.is/id cannot"),
    ],
)
def test_always_refused(make, text, message, from_config):
    assert message in refusal(make(text, from_config), ANYTHING)


def test_container_charm_is_always_refused():
    assert "belongs to Juju" in refusal(container("tty: true", name="charm"), ANYTHING)


def test_a_mount_beside_or_within_jujus_storage_is_allowed():
    text = "volumeMounts: [{mountPath: /data/cache, name: a}, {mountPath: /charming, name: a}]"
    assert plan(container(text) + pod("spec: {volumes: [name: a]}")).changed


def test_run_as_non_root_is_allowed_where_nothing_runs_as_root():
    text = "spec: {securityContext: {runAsNonRoot: true}}"
    assert plan(pod(text, True), customize=non_root).changed


PRIVILEGES = [
    (container, "securityContext: {privileged: true}", "privileged"),
    (container, "securityContext: {windowsOptions: {hostProcess: true}}", "privileged"),
    (container, "securityContext: {allowPrivilegeEscalation: true}", "privilege_escalation"),
    (container, "securityContext: {capabilities: {add: [NET_ADMIN]}}", "capabilities"),
    (container, "securityContext: {runAsUser: 0}", "run_as_root"),
    (container, "securityContext: {$patch: replace, runAsGroup: 0}", "run_as_root"),
    (container, "securityContext: {runAsNonRoot: false}", "run_as_root"),
    (container, "securityContext: {procMount: Unmasked}", "unconfined"),
    (container, "securityContext: {seccompProfile: {type: Unconfined}}", "unconfined"),
    (container, "securityContext: {seLinuxOptions: {type: spc_t}}", "unconfined"),
    (pod, "spec: {securityContext: {runAsUser: 0}}", "run_as_root"),
    (pod, "spec: {securityContext: {fsGroup: 0}}", "run_as_root"),
    (pod, "spec: {securityContext: {supplementalGroups: [5, 0]}}", "run_as_root"),
    (pod, "spec: {securityContext: {appArmorProfile: {type: Unconfined}}}", "unconfined"),
    (pod, "spec: {securityContext: {sysctls: [{name: a, value: b}]}}", "unconfined"),
    (pod, f"metadata: {{annotations: {{{APPARMOR}: unconfined}}}}", "unconfined"),
    (pod, "metadata: {annotations: {sidecar.istio.io/proxyImage: a}}", "unconfined"),
    (pod, "metadata: {annotations: {nvidia.cdi.k8s.io/container.workload: a}}", "unconfined"),
    (pod, "spec: {hostNetwork: true}", "host_namespaces"),
    (pod, "spec: {hostPID: true}", "host_namespaces"),
    (pod, "spec: {hostIPC: true}", "host_namespaces"),
    (pod, "spec: {shareProcessNamespace: true}", "host_namespaces"),
    (pod, "spec: {volumes: [{name: a, hostPath: {path: /}}]}", "host_path"),
    (pod, "spec: {nodeName: a}", "node_name"),
]


@pytest.mark.parametrize(("make", "text", "opt_in"), PRIVILEGES)
def test_privilege_needs_its_own_opt_in(make, text, opt_in):
    granted, withheld = (["net_admin"], ["CHOWN"]) if opt_in == "capabilities" else (True, False)
    all_but = dataclasses.replace(ANYTHING, **{opt_in: withheld})
    for from_config in (False, True):
        message = refusal(make(text, from_config), all_but, customize=no_user)
        assert message.endswith(f"opt in to {opt_in}")
    assert plan(make(text), OverridePolicy(**{opt_in: granted}), customize=no_user).changed


@pytest.mark.parametrize(("make", "text", "opt_in"), PRIVILEGES)
def test_an_opt_in_alone_gives_config_nothing(make, text, opt_in):
    in_code_only = dataclasses.replace(ANYTHING, config_allow=())
    assert "config" in refusal(make(text, True), in_code_only, customize=no_user)
    assert plan(make(text, True), ANYTHING, customize=no_user).changed


@pytest.mark.parametrize("spelling", ["true", "True", "yes", "ON", '"true"', "!!str true"])
def test_no_spelling_gets_round_it(spelling):
    text = f"securityContext: {{<<: {{privileged: {spelling}}}}}"
    assert "gives more privilege" in refusal(container(text, True))


def test_root_for_the_pod_counts_even_where_every_container_overrules_it():
    overrides = pod("spec: {securityContext: {runAsUser: 0}}")
    assert "run_as_root" in refusal(overrides, customize=non_root)


@pytest.mark.parametrize(
    ("rule", "context"),
    [
        ("runAsUser=1000", "runAsUser: 0"),
        ("seLinuxOptions.level", "seLinuxOptions: {type: spc_t}"),
    ],
)
def test_a_narrow_rule_opens_no_wider_privilege(rule, context):
    policy = dataclasses.replace(ANYTHING, config_allow=[f"container.securityContext.{rule}"])
    overrides = container(f"securityContext: {{{context}}}", True)
    assert context.partition(":")[0] in refusal(overrides, policy, customize=no_user)


def test_the_root_that_juju_already_gives_is_no_gain():
    assert not plan(container("securityContext: {runAsUser: 0}", True)).changed


@pytest.mark.parametrize(
    "text",
    [
        "securityContext: null",
        "securityContext: {$patch: delete}",
        "securityContext: {runAsUser: null}",
        "securityContext: {$retainKeys: [runAsGroup]}",
    ],
)
def test_removing_a_user_counts_as_root(text):
    assert "runAsUser gives more privilege" in refusal(container(text), customize=non_root)


@pytest.mark.parametrize(
    ("hardening", "undoing"),
    [
        ("allowPrivilegeEscalation: false", "allowPrivilegeEscalation: null"),
        ("readOnlyRootFilesystem: true", "readOnlyRootFilesystem: false"),
        ("capabilities: {drop: [ALL]}", "capabilities: {drop: [CHOWN]}"),
        ("seccompProfile: {type: RuntimeDefault}", "seccompProfile: {$patch: delete}"),
        ("runAsUser: 5, runAsNonRoot: true", "$patch: replace, runAsUser: 5"),
    ],
)
def test_config_cannot_undo_the_authors_hardening(hardening, undoing):
    overrides = container(f"securityContext: {{{hardening}}}")
    overrides += container(f"securityContext: {{{undoing}}}", True)
    message = refusal(overrides, customize=no_user)
    assert message.startswith("container-overrides:") and "more privilege" in message


@pytest.mark.parametrize(
    ("text", "loose", "default", "strict"),
    [
        ("spec: {securityContext: {seccompProfile: {type: %s}}}", *PROFILES),
        (f"metadata: {{annotations: {{{APPARMOR}: %s}}}}", *OLD_PROFILES),
    ],
)
def test_config_may_tighten_a_profile_but_not_loosen_it(text, loose, default, strict):
    policy, from_config = OverridePolicy(unconfined=True), pod(text % default, True)
    assert plan(pod(text % loose) + from_config, policy).changed
    assert "more privilege" in refusal(pod(text % strict) + from_config, policy)


def test_config_may_harden_beside_the_authors_privilege():
    hardening = "{capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}"
    overrides = pod("spec: {hostPID: true}") + container(f"securityContext: {hardening}", True)
    assert plan(overrides, OverridePolicy(host_namespaces=True)).changed


@pytest.mark.parametrize(
    ("overrides", "field"),
    [
        (pod("spec: {schedulerName: volcano}", True), "spec.schedulerName"),
        (pod("spec: {volumes: [{name: a, secret: {secretName: a}}]}", True), "spec.volumes"),
        (pod("spec: {schedulingGates: [name: a]}", True), "spec.schedulingGates"),
        (pod("spec: {dnsPolicy: null}", True), "spec.dnsPolicy"),
        (pod("metadata: {$patch: delete}", True), "metadata"),
        (pod("$patch: delete", True), "$patch at the top"),
        (container("lifecycle: {preStop: {exec: {command: [sh]}}}", True), "lifecycle.preStop"),
    ],
)
def test_config_is_held_to_the_allow_list(overrides, field):
    message = refusal(overrides)
    assert f": {field}" in message and "is not allowed from config" in message


def test_the_author_may_name_schedulers():
    policy = OverridePolicy(config_allow=["spec.schedulerName=volcano", "spec.schedulerName=kai"])
    assert plan(pod("spec: {schedulerName: volcano}", True), policy).changed
    assert refusal(pod("spec: {schedulerName: volcan}", True), policy) == (
        "pod-overrides: spec.schedulerName 'volcan' is not allowed; use kai or volcano"
    )


@pytest.mark.parametrize(
    ("rules", "allowed", "refused"),
    [
        (
            {"config_deny": ["spec.priorityClassName=top"]},
            "spec: {priorityClassName: low}",
            "spec: {priorityClassName: top}",
        ),
        (
            {"config_deny": ["spec"], "config_allow": ["spec.priorityClassName=low"]},
            "spec: {priorityClassName: low}",
            "spec: {tolerations: [key: a]}",
        ),
        (
            {"config_deny": ["spec.enableServiceLinks=True"], "config_allow": ["spec"]},
            "spec: {enableServiceLinks: false}",
            "spec: {enableServiceLinks: true}",
        ),
        (
            {"config_deny": ["metadata.labels.a.io/b"]},
            "metadata: {labels: {a.io/c: x}}",
            "metadata: {labels: {a.io/b: x}}",
        ),
        (
            {"config_deny": ["spec.affinity.podAffinity"]},
            "spec: {affinity: {podAntiAffinity: null}, priorityClassName: a}",
            "spec: {affinity: {$patch: replace}}",
        ),
    ],
)
def test_the_author_may_narrow_the_list(rules, allowed, refused):
    policy = OverridePolicy(**rules)
    assert plan(pod(allowed, True), policy).changed
    assert "not allowed" in refusal(pod(refused, True), policy)
    plan(pod(refused), policy)


def test_naming_one_field_opens_no_other_privilege():
    policy = dataclasses.replace(ANYTHING, config_allow=["container.securityContext.capabilities"])
    assert plan(container("securityContext: {capabilities: {add: [A]}}", True), policy).changed
    assert "config may not" in refusal(container("securityContext: {privileged: on}", True), policy)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("spec.priorityClasName", "did you mean priorityClassName?"),
        ("spec.tolerations.key", "stop at a list"),
        ("spec.tolerations=a", "gives a value for spec.tolerations"),
        ("spec.hostPID=never", "'never' is not a valid boolean"),
        ("container.resources.limits.memroy", "did you mean memory?"),
        ("container.resources.limits.memory=1Gi", "use min_allowed and max_allowed"),
        ("", "unknown field ''"),
    ],
)
def test_a_mistyped_rule_is_not_ignored(rule, message):
    assert message in refusal(pod("metadata: {labels: {a: b}}"), OverridePolicy(config_deny=[rule]))


def test_a_policy_is_a_value():
    assert {OverridePolicy(capabilities=["A", "B"])} == {OverridePolicy(capabilities={"B", "A"})}


@pytest.mark.parametrize(
    "argument", [{"privileged": "false"}, {"capabilities": True}, {"config_deny": "spec"}]
)
def test_a_policy_takes_no_lookalikes(argument):
    with pytest.raises(TypeError, match=next(iter(argument))):
        OverridePolicy(**argument)
