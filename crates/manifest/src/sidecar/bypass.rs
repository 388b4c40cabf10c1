//! Containers that are told of an API server in some other way than the one that we redirect.
//!
//! A setting goes unreported only where the input shows that it names no server: clients then fall
//! back on the pod's service account, and so on the sidecar.

use std::path::Path;

use serde_json::Value;

use super::{
    lists::{entries, own_containers},
    workload::pod_spec,
};
use crate::yaml;

/// The `data` of a ConfigMap in the workload's namespace, by its name.
pub(super) type ConfigMaps<'a> = &'a dyn Fn(&str) -> Option<&'a Value>;

/// A warning for each container of a workload that may go around the sidecar.
pub fn bypasses(workload: &Value, config_maps: ConfigMaps) -> Vec<String> {
    let Some(pod) = pod_spec(workload) else {
        return Vec::new();
    };
    let warning = |container: &Value| {
        let is_harmless =
            |path| mounted(pod, container, path, config_maps).is_some_and(names_no_server);
        let (setting, _) = settings(container).find(|(setting, value)| match *value {
            Some("") => false,
            Some(paths) if setting.to_lowercase().ends_with("kubeconfig") => {
                !paths.split(':').all(is_harmless)
            }
            _ => true,
        })?;
        let name = container["name"].as_str().unwrap_or_default();
        Some(format!(
            "container {name} sets {setting}; if that names a server, it goes around the sidecar and its cluster-wide lists are refused"
        ))
    };
    own_containers(pod).filter_map(warning).collect()
}

/// The variables and flags that can name a server, each with its value if the pod spec holds that.
fn settings(container: &Value) -> impl Iterator<Item = (&str, Option<&str>)> {
    let variables = entries(container, "env").filter_map(|variable| {
        let value = variable["value"].as_str().unwrap_or_default();
        let known = variable["valueFrom"].is_null().then_some(value);
        Some((variable["name"].as_str()?, known))
    });
    let words = || {
        let all = entries(container, "command").chain(entries(container, "args"));
        all.map(|word| word.as_str())
    };
    let following = words().skip(1).chain([None]);
    let flags = words().zip(following).filter_map(|(word, next)| {
        let joined = word?.split_once('=');
        Some(joined.map_or((word?, next), |(flag, value)| (flag, Some(value))))
    });
    // Go's own flag package takes one dash as well as two.
    let flags = flags.filter(|(flag, _)| {
        matches!(
            *flag,
            "--kubeconfig" | "-kubeconfig" | "--master" | "-master"
        )
    });
    variables
        .filter(|(name, _)| matches!(*name, "KUBECONFIG" | "KUBERNETES_MASTER"))
        .chain(flags)
}

/// The text of the file at `path`, if a ConfigMap of the input puts it there.
fn mounted<'a>(
    pod: &Value,
    container: &Value,
    path: &str,
    config_maps: ConfigMaps<'a>,
) -> Option<&'a str> {
    let holding = entries(container, "volumeMounts").filter_map(|mount| {
        let rest = Path::new(path).strip_prefix(mount["mountPath"].as_str()?);
        Some((mount, rest.ok()?))
    });
    let (mount, rest) = holding.min_by_key(|(_, rest)| rest.components().count())?;
    let file = Path::new(mount["subPath"].as_str().unwrap_or_default()).join(rest);
    let volume = entries(pod, "volumes").find(|volume| volume["name"] == mount["name"])?;
    let source = &volume["configMap"];
    let is_file = |item: &&Value| {
        item["path"]
            .as_str()
            .is_some_and(|own| Path::new(own) == file)
    };
    let key = match entries(source, "items").next() {
        Some(_) => entries(source, "items").find(is_file)?["key"].as_str()?,
        None => file.to_str()?.trim_end_matches('/'),
    };
    config_maps(source["name"].as_str()?)?[key].as_str()
}

fn names_no_server(kubeconfig: &str) -> bool {
    yaml::read_value(kubeconfig).is_some_and(|config| {
        entries(&config, "clusters").all(|entry| {
            entry["cluster"]["server"]
                .as_str()
                .is_none_or(str::is_empty)
        })
    })
}
