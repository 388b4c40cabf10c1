//! Which connections a listener keeps. Those that nobody has been let in on, and those that sit
//! idle, make way for newcomers, so that neither can use up our memory or our descriptors.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio_util::sync::CancellationToken;

/// For the TLS handshake and the first request's headers together. The API server allows 32 s.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// An answer that has just ended may not have left our buffers.
const LEAST_IDLE: Duration = Duration::from_secs(5);

/// The connections of one listener.
pub(crate) struct ConnectionLimit {
    most_unauthenticated: usize,
    most: usize,
    least_idle: Duration,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    next: u64,
    /// Connections on which no request has been let in.
    unauthenticated: HashMap<u64, Arc<Entry>>,
    authenticated: HashMap<u64, Arc<Entry>>,
}

struct Entry {
    source: Option<IpAddr>,
    activity: Mutex<Activity>,
    evicted: CancellationToken,
}

#[derive(Clone, Copy)]
struct Activity {
    requests: usize,
    /// When it came, or its last request ended.
    since: Instant,
    has_asked: bool,
    is_authenticated: bool,
}

impl ConnectionLimit {
    /// Clients get half of the descriptors at most, as the rest are needed to reach the server.
    pub(crate) fn new(most_unauthenticated: usize) -> Arc<Self> {
        let files = getrlimit(Resource::Nofile).current;
        let most = files.map_or(usize::MAX, |files| files as usize / 2);
        Arc::new(Self {
            most_unauthenticated: most_unauthenticated.min(most / 2),
            most,
            least_idle: LEAST_IDLE,
            table: Mutex::default(),
        })
    }

    /// A permit for a new connection. `None` if every one is taken by a caller at work.
    pub(crate) fn take(self: &Arc<Self>, source: Option<IpAddr>) -> Option<Arc<ConnectionPermit>> {
        let mut table = self.table.lock();
        if table.unauthenticated.len() >= self.most_unauthenticated {
            table.evict_unauthenticated()?;
        } else if table.unauthenticated.len() + table.authenticated.len() >= self.most {
            (table.evict_idle(self.least_idle)).or_else(|| table.evict_unauthenticated())?;
        }
        let activity = Activity {
            requests: 0,
            since: Instant::now(),
            has_asked: false,
            is_authenticated: false,
        };
        let entry = Arc::new(Entry {
            source,
            activity: activity.into(),
            evicted: CancellationToken::new(),
        });
        table.next += 1;
        let number = table.next;
        table.unauthenticated.insert(number, entry.clone());
        Some(Arc::new(ConnectionPermit {
            limit: self.clone(),
            number,
            entry,
        }))
    }
}

impl Table {
    /// The address with the most unauthenticated connections loses one, so that a flood pushes out only itself.
    fn evict_unauthenticated(&mut self) -> Option<()> {
        let mut counts = HashMap::<_, usize>::new();
        for unauthenticated in self.unauthenticated.values() {
            *counts.entry(unauthenticated.source).or_default() += 1;
        }
        let (&number, _) =
            self.unauthenticated
                .iter()
                .min_by_key(|(number, unauthenticated)| {
                    let is_busy = unauthenticated.activity.lock().requests > 0;
                    (Reverse(counts[&unauthenticated.source]), is_busy, **number)
                })?;
        self.unauthenticated.remove(&number)?.evicted.cancel();
        Some(())
    }

    fn evict_idle(&mut self, least_idle: Duration) -> Option<()> {
        let idle = self.authenticated.iter().filter_map(|(number, entry)| {
            let activity = *entry.activity.lock();
            (activity.requests == 0).then_some((activity.since, *number))
        });
        let (_, number) = idle
            .min()
            .filter(|(since, _)| since.elapsed() >= least_idle)?;
        self.authenticated.remove(&number)?.evicted.cancel();
        Some(())
    }
}

/// One connection's place, for as long as this lives.
pub(crate) struct ConnectionPermit {
    limit: Arc<ConnectionLimit>,
    number: u64,
    entry: Arc<Entry>,
}

impl ConnectionPermit {
    /// Runs the connection, unless it loses its permit first.
    pub(crate) async fn keep(&self, connection: impl Future) {
        let mute = async {
            tokio::time::sleep(FIRST_REQUEST_TIMEOUT).await;
            if self.entry.activity.lock().has_asked {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            _ = connection => {}
            () = mute => tracing::debug!("closing a connection with no request in {FIRST_REQUEST_TIMEOUT:?}"),
            () = self.entry.evicted.cancelled() => tracing::debug!("closing a connection to make room for a new one"),
        }
    }

    /// Notes that a caller with good credentials uses it.
    pub(crate) fn mark_authenticated(&self) {
        if !std::mem::replace(&mut self.entry.activity.lock().is_authenticated, true) {
            let mut table = self.limit.table.lock();
            let entry = table.unauthenticated.remove_entry(&self.number);
            table.authenticated.extend(entry);
        }
    }

    /// Notes a request, which lasts until the result is dropped.
    pub(crate) fn begin(self: &Arc<Self>) -> InFlight {
        let mut activity = self.entry.activity.lock();
        activity.requests += 1;
        activity.has_asked = true;
        InFlight(self.clone())
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        let mut table = self.limit.table.lock();
        table.unauthenticated.remove(&self.number);
        table.authenticated.remove(&self.number);
    }
}

/// A request under way.
pub(crate) struct InFlight(Arc<ConnectionPermit>);

impl InFlight {
    /// An answer that only a caller with good credentials can get makes the connection authenticated.
    pub(crate) fn answered(&self, code: StatusCode) {
        if matches!(code.as_u16(), 200..300 | 403 | 404 | 409) {
            self.0.mark_authenticated();
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut activity = self.0.entry.activity.lock();
        activity.requests -= 1;
        activity.since = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(most_unauthenticated: usize, most: usize) -> Arc<ConnectionLimit> {
        let (least_idle, table) = (Duration::ZERO, Mutex::default());
        Arc::new(ConnectionLimit {
            most_unauthenticated,
            most,
            least_idle,
            table,
        })
    }

    fn from(limit: &Arc<ConnectionLimit>, host: u8) -> Arc<ConnectionPermit> {
        limit.take(Some([192, 0, 2, host].into())).unwrap()
    }

    fn evicted<const N: usize>(limit: [&Arc<ConnectionPermit>; N]) -> [bool; N] {
        limit.map(|permit| permit.entry.evicted.is_cancelled())
    }

    #[test]
    fn a_flood_pushes_out_only_its_own_idle_unauthenticated() {
        let limit = limit(5, 100);
        let [authenticated, refused, asking] = [(); 3].map(|()| from(&limit, 1));
        let other = from(&limit, 2);
        authenticated.begin().answered(StatusCode::OK);
        refused.begin().answered(StatusCode::UNAUTHORIZED);
        let _request = asking.begin();
        let _flood = [(); 50].map(|()| from(&limit, 1));
        assert_eq!(
            evicted([&authenticated, &refused, &asking, &other]),
            [false, true, false, false]
        );
    }

    #[test]
    fn when_all_is_full_the_idle_make_way_and_the_busy_never_do() {
        let limit = limit(2, 2);
        let [busy, idle] = [(); 2].map(|()| from(&limit, 1));
        let watch = busy.begin();
        watch.answered(StatusCode::OK);
        idle.begin().answered(StatusCode::OK);
        let third = from(&limit, 1);
        assert_eq!(evicted([&busy, &idle]), [false, true]);
        let request = third.begin();
        request.answered(StatusCode::OK);
        assert!(limit.take(None).is_none());
        drop((request, third));
        assert!(limit.take(None).is_some());
    }
}
