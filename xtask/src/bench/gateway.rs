//! The gateway: a tenant's list beside one label-selected list, and its memory with many tenants.

use std::sync::mpsc;

use anyhow::Result;
use corral_api::Encoding;
use corral_testkit::{Gateway, User, in_parallel};
use serde_json::json;

use super::cluster::{CONFIG_MAPS, Cluster, FILLED, KINDS, OBJECTS, await_watches};
use super::lists::{Lister, agreed};
use super::memory::{self, read_until, streaming_list};
use super::samples::interleave;
use super::table;
use super::usage::{Memory, Meter};

const NAMESPACES_EACH: usize = 5;

pub(super) fn report(cluster: &Cluster) -> Result<()> {
    lists(cluster)?;
    let scopes = cluster.namespaces.chunks(NAMESPACES_EACH);
    let tenants = Vec::from_iter(scopes.map(|scope| (tenant_of(cluster, scope), scope)));
    memory::heading("Gateway");
    memory::print_row("Idle", &[Memory::of(start(cluster).process.id())?]);
    for count in [tenants.len() / 10, tenants.len()] {
        let rounds = (0..cluster.effort.rounds(3)).map(|_| serve(cluster, &tenants[..count]));
        let label = format!(
            "{count} tenants, {} upstream watches",
            count * NAMESPACES_EACH * FILLED
        );
        memory::print_row(&label, &rounds.collect::<Result<Vec<_>>>()?);
    }
    Ok(())
}

fn start(cluster: &Cluster) -> Gateway {
    Gateway::start(cluster.binary, &cluster.lab, json!({}))
}

fn tenant_of(cluster: &Cluster, namespaces: &[String]) -> User {
    let user = cluster.lab.user();
    in_parallel(namespaces, |namespace| {
        cluster.lab.grant(&user, namespace, &cluster.role);
    });
    user
}

/// Beside it stands the admin's list with a label selector, with no proxy at all.
fn lists(cluster: &Cluster) -> Result<()> {
    table::comparisons("A tenant's repeated list", "One label-selected list");
    for count in [10, 100] {
        let tenant = tenant_of(cluster, &cluster.namespaces[..count]);
        let gateway = start(cluster);
        let meter = Meter::process(gateway.process.id());
        let admin = Lister::new(cluster.lab.admin(), Meter::NOTHING, Encoding::Json)?;
        let ours = Lister::new(&gateway.client(&tenant), meter, Encoding::Json)?;
        let selected = format!("{CONFIG_MAPS}?labelSelector=first-{count}%3Dtrue");
        let samples = interleave(
            2,
            cluster.effort.rounds(60),
            [
                &mut || admin.measure(cluster, |admin| admin.list(&selected)),
                &mut || ours.measure(cluster, |ours| ours.list(CONFIG_MAPS)),
            ],
        )?;
        let label = format!("{count} of {} namespaces", cluster.namespaces.len());
        table::comparison(&label, &agreed(samples, count * OBJECTS)?);
    }
    Ok(())
}

/// A new gateway, once each tenant watches every kind on a connection of its own, and has seen an event.
fn serve(cluster: &Cluster, tenants: &[(User, &[String])]) -> Result<Memory> {
    let (gateway, (keep, _open)) = (start(cluster), mpsc::channel());
    in_parallel(tenants, |(user, namespaces)| {
        let client = gateway.client(user).http2();
        let mut watches = Vec::from_iter(
            KINDS[..FILLED]
                .iter()
                .map(|kind| streaming_list(&client, kind)),
        );
        cluster.write(&namespaces[0]);
        read_until(&mut watches[0], "MODIFIED");
        _ = keep.send(watches);
    });
    await_watches(&gateway.health, tenants.len() * NAMESPACES_EACH * FILLED);
    Memory::of(gateway.process.id())
}
