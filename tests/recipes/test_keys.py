"""The manifests that start several nodes give each the key, in its environment."""

import yaml

from tests.support.engines import ROOT


def test_compose_insists_on_the_users_key():
    services = yaml.safe_load((ROOT / "compose/two-nodes.yaml").read_text())["services"]
    keys = [service["environment"]["BENCH_CLUSTER_KEY"] for service in services.values()]
    assert [key.startswith("${BENCH_CLUSTER_KEY:?") for key in keys] == [True, True]


def test_kubernetes_takes_it_from_a_secret_and_keeps_other_pods_out():
    documents = yaml.safe_load_all((ROOT / "compose/kubernetes-job.yaml").read_text())
    by_kind = {one["kind"]: one for one in documents}
    (container,) = by_kind["Job"]["spec"]["template"]["spec"]["containers"]
    (key,) = [one for one in container["env"] if one["name"] == "BENCH_CLUSTER_KEY"]
    assert key["valueFrom"] == {"secretKeyRef": {"name": "bench-cluster-key", "key": "key"}}
    own_pods = {"matchLabels": {"job-name": by_kind["Job"]["metadata"]["name"]}}
    policy = by_kind["NetworkPolicy"]["spec"]
    assert (policy["podSelector"], policy["ingress"]) == (own_pods, [{"from": [{"podSelector": own_pods}]}])
