//! A cluster with two API servers, and the two proxies or gateways under test.
//!
//! ```text
//! clients ─ survivor ─ wire ─ front ─ balancer ─┬─ first API server ──────────┬─ etcd
//! clients ─ mortal ─── wire ────────────────────┴─ second API server ─ wire ──┘
//! ```
//!
//! The survivor is never restarted, so a leak would show in it. Its balancer sends nothing to a
//! server that is not ready. The mortal meets the servers themselves, ready or not.

use std::path::Path;

use anyhow::Result;
use corral_testkit::{ApiServer, Front, Lab, Relay, User};

use super::Args;
use super::subject::{Recipe, Subject};
use super::traffic::Writer;
use super::truth::Truth;

const NAMESPACES: usize = 8;
const USER: &str = "operator";

/// Its parts stop in this order.
pub(super) struct Site {
    pub(super) writer: Writer,
    pub(super) survivor: Subject,
    pub(super) mortal: Subject,
    pub(super) front: Front,
    pub(super) balancer: Relay,
    pub(super) second: ApiServer,
    /// Between the second API server and etcd.
    pub(super) store_wire: Relay,
    pub(super) lab: Lab,
    pub(super) truth: Truth,
    pub(super) scope: Vec<String>,
    own_name: &'static str,
}

impl Site {
    pub(super) fn start(binary: &Path, args: &Args, random: &mut fastrand::Rng) -> Result<Self> {
        let lab = Lab::start();
        let truth = Truth::follow(lab.store());
        let scope = Vec::from_iter((0..NAMESPACES).map(|_| lab.namespace("team")));
        let outside = ["readable", "foreign"].map(|name| lab.namespace(name));
        let user = lab.service_account(&scope[0], USER);
        let role = lab.reader_role(&["configmaps", "secrets", "serviceaccounts"]);
        for namespace in scope.iter().chain(&outside[..1]) {
            lab.grant(&user, namespace, &role);
        }
        if args.cluster_wide {
            lab.grant_cluster(&user, &lab.reader_role(&["configmaps"]));
        }
        let store_wire = Relay::start(&[lab.store().address()]);
        let second = lab.second_apiserver(&store_wire.address().to_string());
        let servers = [lab.endpoint().address(), second.endpoint().address()];
        let balancer = Relay::start(&servers);
        let front = Front::start(&balancer.before(lab.endpoint()));
        let writer = Writer::start(
            lab.admin().clone(),
            &scope,
            &outside,
            args.rate,
            random.fork(),
        );
        let own_name = if args.gateway { "gateway" } else { USER };
        let account = lab.service_account(&scope[0], own_name);
        if args.gateway {
            lab.grant_gateway_rights(&account);
        }
        let recipe = Recipe {
            binary,
            args,
            lab: &lab,
            truth: &truth,
            scope: &scope,
            user: &user,
            account: &account,
        };
        Ok(Self {
            writer,
            survivor: recipe.start(&[front.endpoint().address()], &front.endpoint().ca)?,
            mortal: recipe.start(&servers, &lab.endpoint().ca)?,
            front,
            balancer,
            second,
            store_wire,
            lab,
            truth,
            scope,
            own_name,
        })
    }

    /// The subjects' own service account, with a new token.
    pub(super) fn account(&self) -> User {
        self.lab.service_account(&self.scope[0], self.own_name)
    }
}
