//! The profiles that are compiled in. A test holds this list against the folder.

use std::sync::LazyLock;

use crate::Profile;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../builtin/", $name, ".yaml")))),*]
    };
}

static ALL: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    let files = files![
        "argo-cd",
        "argo-workflows",
        "capsule-proxy",
        "cert-manager",
        "clickhouse-operator",
        "cloudnative-pg",
        "crossplane",
        "envoy-gateway",
        "external-secrets",
        "flink-operator",
        "flux",
        "flux-v1",
        "gatekeeper",
        "istiod",
        "knative-serving",
        "kube-green",
        "kube-state-metrics",
        "kueue",
        "metrics-server",
        "mongodb-kubernetes",
        "percona-pxc",
        "prometheus-operator",
        "redis-operator",
        "strimzi",
        "tailscale",
        "trivy-operator",
        "victoria-metrics-operator",
        "vpa",
        "zalando-postgres"
    ];
    let parse = |(name, text): (&str, &str)| {
        Profile::parse(name, text.as_bytes()).expect("a test parses every built-in profile")
    };
    files.map(parse).into()
});

/// Every built-in profile, in order of name.
pub fn builtin() -> &'static [Profile] {
    &ALL
}
