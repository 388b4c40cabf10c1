//! The variables that say how the API server is reached: its address, and any proxy on the way.

use serde_json::{Value, json};

use super::lists::{entries, list_mut};
use super::settings::{Error, KnownKeys};

const ADDRESS: [&str; 3] = [
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "KUBERNETES_SERVICE_PORT_HTTPS",
];
const PROXY: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];
const LOOPBACK: &str = "127.0.0.1";

/// Whether a variable gives the API server's address.
pub(super) fn is_address(variable: &Value) -> bool {
    is_among(variable, &ADDRESS)
}

fn is_among(variable: &Value, names: &[&str]) -> bool {
    names.iter().any(|name| variable["name"] == *name)
}

/// Whether an entry of `envFrom` sets one of `names`. `None` if its object is not known.
fn imports(source: &Value, names: &[&str], known: &KnownKeys) -> Option<bool> {
    let prefix = source["prefix"].as_str().unwrap_or_default();
    let wanted = Vec::from_iter(names.iter().filter_map(|name| name.strip_prefix(prefix)));
    if wanted.is_empty() {
        return Some(false);
    }
    let keys = |kind| known.get(&(kind, source[kind]["name"].as_str()?.to_owned()));
    let keys = keys("configMapRef").or_else(|| keys("secretRef"))?;
    Some(wanted.into_iter().any(|key| keys.contains(key)))
}

fn sets(container: &Value, names: &[&str], known: &KnownKeys) -> bool {
    entries(container, "env").any(|variable| is_among(variable, names))
        || entries(container, "envFrom").any(|source| imports(source, names, known) == Some(true))
}

/// The `env` and `envFrom` with which the sidecar reaches the server as the first of `containers`
/// that says anything about it did.
pub(super) fn upstream(containers: &[&Value], known: &KnownKeys) -> [Vec<Value>; 2] {
    let first = |names: &[&str]| containers.iter().find(|one| sets(one, names, known));
    let may_import = || {
        containers
            .iter()
            .find(|one| entries(one, "envFrom").next().is_some())
    };
    let Some(container) = first(&ADDRESS)
        .or_else(|| first(&PROXY))
        .or_else(may_import)
    else {
        return Default::default();
    };
    let mut names = [&ADDRESS[..], &PROXY, &NO_PROXY].concat();
    let mut env = Vec::new();
    // Backwards, because `$(NAME)` in a variable sees only those before it.
    for variable in Vec::from_iter(entries(container, "env")).into_iter().rev() {
        if is_among(variable, &names) {
            let references = variable["value"]
                .as_str()
                .unwrap_or_default()
                .split("$(")
                .skip(1);
            names.extend(references.filter_map(|rest| Some(rest.split_once(')')?.0)));
            env.insert(0, variable.clone());
        }
    }
    let sources = entries(container, "envFrom");
    let sources = sources.filter(|source| imports(source, &names, known) != Some(false));
    let mut sources = Vec::from_iter(sources.cloned());
    // An init container may be what creates it, and those wait for the sidecar.
    let references = sources
        .iter_mut()
        .filter_map(Value::as_object_mut)
        .flatten();
    for (_, reference) in references.filter(|(_, value)| value.is_object()) {
        reference["optional"] = true.into();
    }
    // An imported one would take the place of the pod's account.
    env.extend((!sources.is_empty()).then(|| json!({"name": "KUBECONFIG", "value": ""})));
    [env, sources]
}

/// Drops the sidecar's address for the server if it is one of `aliases`, which lead to the sidecar itself.
pub(super) fn avoid(env: &mut Vec<Value>, aliases: &[&str]) {
    let is_alias = |host: &Value| aliases.iter().any(|alias| host["value"] == *alias);
    if (env.iter()).any(|variable| variable["name"] == ADDRESS[0] && is_alias(variable)) {
        env.retain(|variable| !is_address(variable));
    }
}

/// Points `container` at the sidecar, and past any proxy. `aliases` are the sidecar's other names.
pub(super) fn redirect(
    container: &mut Value,
    (port, aliases): (u16, &[&str]),
    known: &KnownKeys,
) -> Result<(), Error> {
    let values = [LOOPBACK.to_owned(), port.to_string(), port.to_string()];
    let address = ADDRESS.iter().zip(values);
    // First, so that the container's own variables can refer to them.
    let env = list_mut(container, "env")?;
    env.retain(|variable| !is_address(variable));
    env.splice(
        0..0,
        address.map(|(name, value)| json!({"name": name, "value": value})),
    );
    if !sets(container, &PROXY, known) {
        return Ok(());
    }
    // Clients differ in which spelling they prefer, so a new one could hide the other's list.
    let mut spellings = Vec::from_iter(
        NO_PROXY
            .into_iter()
            .filter(|name| sets(container, &[name], known)),
    );
    let may_import = |name| {
        entries(container, "envFrom").any(|source| imports(source, &[name], known) != Some(false))
    };
    if spellings.is_empty() {
        spellings.extend(&NO_PROXY[..if may_import(NO_PROXY[0]) { 1 } else { 2 }]);
    }
    let spellings = Vec::from_iter(spellings.into_iter().map(|name| (name, may_import(name))));
    let hosts = [&[LOOPBACK], aliases].concat().join(",");
    for (name, is_imported) in spellings {
        exempt(list_mut(container, "env")?, (name, is_imported), &hosts);
    }
    Ok(())
}

/// Adds `hosts` to the list in the variable `name`.
fn exempt(env: &mut Vec<Value>, (name, is_imported): (&str, bool), hosts: &str) {
    let last = env.iter_mut().rfind(|variable| variable["name"] == name);
    let list = match last {
        Some(variable) if variable["valueFrom"].is_null() => {
            let list = variable["value"].as_str().unwrap_or_default();
            if list != "*" && list != hosts && !list.ends_with(&format!(",{hosts}")) {
                variable["value"] = format!("{list},{hosts}").trim_start_matches(',').into();
            }
            return;
        }
        // Server-side apply refuses two variables of one name.
        Some(variable) => {
            variable["name"] = format!("KUBE_CORRAL_{name}").into();
            format!("$(KUBE_CORRAL_{name}),{hosts}")
        }
        None if is_imported => format!("$({name}),{hosts}"),
        None => hosts.into(),
    };
    env.push(json!({"name": name, "value": list}));
}
