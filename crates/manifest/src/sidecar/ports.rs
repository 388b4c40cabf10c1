//! The sidecar's ports: the same for the same pod, and none that the pod spec mentions anywhere.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::{Value, json};

use super::environment;
use super::lists::{entries, field_mut, list_mut, own_containers, upsert};
use super::settings::{API_HOSTS, Error};

/// Above what operators tend to use, below node ports and ephemeral ports.
const CANDIDATES: Range<u16> = 18_443..20_443;
const HTTPS: u16 = 443;

#[derive(Clone, Copy)]
pub(super) struct Ports {
    pub(super) proxy: u16,
    pub(super) health: u16,
}

pub(super) fn choose(pod: &Value, identity: &str, host_alias: bool) -> Result<Ports, Error> {
    let on_host = pod["hostNetwork"] == true;
    // Pods on the host's network share its ports, so each workload starts looking somewhere else.
    let hash = identity.bytes().fold(0_usize, |hash, byte| {
        (hash * 31 + usize::from(byte)) % (CANDIDATES.len() / 2)
    });
    let taken = mentioned_numbers(pod);
    let candidates = CANDIDATES
        .cycle()
        .skip(if on_host { 2 * hash } else { 0 })
        .take(CANDIDATES.len());
    let mut free = candidates.filter(|port| !taken.contains(port));
    let (proxy, health) = free.next().zip(free.next()).ok_or(Error::NoFreePort)?;
    let mut declared = own_containers(pod).flat_map(|container| entries(container, "ports"));
    match host_alias {
        false => Ok(Ports { proxy, health }),
        true if on_host => Err(Error::NoAliasPort("uses the host's network")),
        true if declared.any(|port| port["containerPort"] == HTTPS) => {
            Err(Error::NoAliasPort("listens there itself"))
        }
        true => Ok(Ports {
            proxy: HTTPS,
            health,
        }),
    }
}

/// Many containers listen on ports that only an argument or a variable names.
fn mentioned_numbers(pod: &Value) -> BTreeSet<u16> {
    let mut text = String::new();
    for container in own_containers(pod) {
        let fields = container
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| *key != "env");
        let variables =
            entries(container, "env").filter(|variable| !environment::is_address(variable));
        text.extend(
            fields
                .map(|(_, value)| value)
                .chain(variables)
                .map(|value| format!("{value} ")),
        );
    }
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

/// Points the API server's name at loopback, and lets a process without root listen on 443.
pub(super) fn alias_api_host(pod: &mut Value) -> Result<(), Error> {
    let alias = json!({"ip": "127.0.0.1", "hostnames": API_HOSTS});
    // Server-side apply refuses two aliases with one address.
    let aliases = list_mut(pod, "hostAliases")?;
    match aliases.iter_mut().find(|old| old["ip"] == alias["ip"]) {
        Some(old) => {
            let names = list_mut(old, "hostnames")?;
            names.retain(|name| !API_HOSTS.iter().any(|ours| name == ours));
            names.extend(API_HOSTS.map(Value::from));
        }
        None => aliases.push(alias),
    }
    let sysctls = list_mut(field_mut(pod, "securityContext", json!({}))?, "sysctls")?;
    upsert(
        sysctls,
        "name",
        json!({"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}),
    );
    Ok(())
}
