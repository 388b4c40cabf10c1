//! All that the gateway knows, kept current, and the proxy's questions answered from it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use corral_api::{GroupResource, Status, User};
use corral_proxy::shared::{Directory, Limits};
use corral_scope::{Portion, View};
use http::HeaderMap;
use parking_lot::{Mutex, RwLock};
use rustls::pki_types::CertificateDer;
use tokio::sync::{Notify, watch};
use tokio_rustls::TlsAcceptor;

use crate::Config;
use crate::index::Index;
use crate::objects::Kind;
use crate::rules::RuleSet;
use crate::trust::{Trust, TrustError};

/// Changes come in bursts, and each announcement has every open watch look at its scope.
const SETTLE: Duration = Duration::from_millis(100);
/// After this long without news of a kind, a list could lack a namespace, so none is served.
const STALE_AFTER: Duration = Duration::from_secs(30);

pub(crate) struct Knowledge {
    settings: RwLock<Arc<(Config, Trust)>>,
    state: RwLock<State>,
    /// Since when, and why, each kind could not be followed.
    faults: Mutex<HashMap<Kind, (Instant, Status)>>,
    news: Notify,
    changes: watch::Sender<u64>,
}

struct State {
    index: Index,
    rules: RuleSet,
    /// Whether the rules have yet to take in a change of namespaces.
    recount: bool,
}

impl Knowledge {
    pub(crate) fn new(config: Config) -> Result<Self, TrustError> {
        let (index, trust) = (Index::default(), Trust::load(&config)?);
        let rules = RuleSet::new(&config.rules, &index.census);
        Ok(Self {
            settings: RwLock::new((config, trust).into()),
            state: RwLock::new(State {
                index,
                rules,
                recount: false,
            }),
            faults: Mutex::default(),
            news: Notify::new(),
            changes: watch::Sender::new(0),
        })
    }

    /// Takes all of `config` and the files that it names, or none of it.
    pub(crate) fn configure(&self, config: Config) -> Result<(), TrustError> {
        let new = Arc::new((config.clone(), Trust::load(&config)?));
        let old = std::mem::replace(&mut *self.settings.write(), new);
        if old.0.rules != config.rules {
            let mut state = self.state.write();
            state.rules = RuleSet::new(&config.rules, &state.index.census);
            drop(state);
            self.announce();
        }
        Ok(())
    }

    /// `change` says whether it changed anything.
    pub(crate) fn update(&self, kind: Kind, change: impl FnOnce(&mut Index) -> bool) {
        let mut state = self.state.write();
        if change(&mut state.index) {
            state.recount |= kind == Kind::Namespace;
            self.news.notify_one();
        }
    }

    /// Notes why `kind` cannot be followed. It counts from the first fault since a recovery.
    pub(crate) fn note_fault(&self, kind: Kind, fault: Status) {
        let mut faults = self.faults.lock();
        let since = faults.get(&kind).map_or_else(Instant::now, |first| first.0);
        faults.insert(kind, (since, fault));
    }

    pub(crate) fn note_recovery(&self, kind: Kind) {
        self.faults.lock().remove(&kind);
    }

    /// Announces the changes of the index, for ever.
    pub(crate) async fn publish(&self) {
        loop {
            self.news.notified().await;
            self.announce();
            tokio::time::sleep(SETTLE).await;
        }
    }

    pub(crate) fn announce(&self) {
        let mut guard = self.state.write();
        let state = &mut *guard;
        if std::mem::take(&mut state.recount) {
            state.rules.recount(&state.index.census);
        }
        drop(guard);
        self.changes.send_modify(|count| *count += 1);
    }
}

impl Directory for Knowledge {
    fn tls(&self) -> TlsAcceptor {
        self.settings.read().1.acceptor.clone()
    }

    fn limits(&self) -> Limits {
        self.settings.read().0.limits
    }

    fn vouch(
        &self,
        chain: &[CertificateDer<'static>],
        headers: &mut HeaderMap,
    ) -> Result<Option<User>, Status> {
        let settings = self.settings.read().clone();
        settings.1.vouch(chain, headers)
    }

    fn check(&self) -> Result<(), Status> {
        let faults = self.faults.lock();
        match faults
            .iter()
            .find(|(_, (since, _))| since.elapsed() > STALE_AFTER)
        {
            None => Ok(()),
            Some((kind, (_, fault))) => Err(Status::new(
                503,
                format!(
                    "the gateway cannot follow the cluster's {kind:?}s (status {}), so a list could lack namespaces; ask its admin, or name a namespace",
                    fault.code
                ),
            )),
        }
    }

    fn view(&self, user: &User, resource: &GroupResource, namespaced: bool) -> Option<View> {
        self.state.read().rules.view(user, resource, namespaced)
    }

    fn portion(&self, user: &User, resource: &GroupResource, view: &View, name: &str) -> Portion {
        let state = self.state.read();
        state
            .rules
            .portion(&state.index, user, view, resource, name)
    }

    fn admits_missing(&self, user: &User, namespace: &str) -> bool {
        let reveal = self.settings.read().0.reveal_missing_namespaces;
        let state = self.state.read();
        reveal
            && !state.index.census.labels.contains_key(namespace)
            && state.rules.could_cover(user, namespace)
    }

    fn changes(&self) -> &watch::Sender<u64> {
        &self.changes
    }
}
