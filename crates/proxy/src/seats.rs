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
pub(crate) struct Seats {
    most_strangers: usize,
    most: usize,
    least_idle: Duration,
    room: Mutex<Room>,
}

#[derive(Default)]
struct Room {
    next: u64,
    /// Connections on which no request has been let in.
    strangers: HashMap<u64, Arc<Occupant>>,
    known: HashMap<u64, Arc<Occupant>>,
}

struct Occupant {
    source: Option<IpAddr>,
    activity: Mutex<Activity>,
    ousted: CancellationToken,
}

#[derive(Clone, Copy)]
struct Activity {
    requests: usize,
    /// When it came, or its last request ended.
    since: Instant,
    has_asked: bool,
    is_known: bool,
}

impl Seats {
    /// Clients get half of the descriptors at most, as the rest are needed to reach the server.
    pub(crate) fn new(most_strangers: usize) -> Arc<Self> {
        let files = getrlimit(Resource::Nofile).current;
        let most = files.map_or(usize::MAX, |files| files as usize / 2);
        Arc::new(Self {
            most_strangers: most_strangers.min(most / 2),
            most,
            least_idle: LEAST_IDLE,
            room: Mutex::default(),
        })
    }

    /// A seat for a new connection. `None` if every one is taken by a caller at work.
    pub(crate) fn take(self: &Arc<Self>, source: Option<IpAddr>) -> Option<Arc<Seat>> {
        let mut room = self.room.lock();
        if room.strangers.len() >= self.most_strangers {
            room.oust_stranger()?;
        } else if room.strangers.len() + room.known.len() >= self.most {
            (room.oust_idler(self.least_idle)).or_else(|| room.oust_stranger())?;
        }
        let activity = Activity {
            requests: 0,
            since: Instant::now(),
            has_asked: false,
            is_known: false,
        };
        let occupant = Arc::new(Occupant {
            source,
            activity: activity.into(),
            ousted: CancellationToken::new(),
        });
        room.next += 1;
        let number = room.next;
        room.strangers.insert(number, occupant.clone());
        Some(Arc::new(Seat {
            seats: self.clone(),
            number,
            occupant,
        }))
    }
}

impl Room {
    /// The address with the most strangers loses one, so that a flood pushes out only itself.
    fn oust_stranger(&mut self) -> Option<()> {
        let mut counts = HashMap::<_, usize>::new();
        for stranger in self.strangers.values() {
            *counts.entry(stranger.source).or_default() += 1;
        }
        let (&number, _) = self.strangers.iter().min_by_key(|(number, stranger)| {
            let is_busy = stranger.activity.lock().requests > 0;
            (Reverse(counts[&stranger.source]), is_busy, **number)
        })?;
        self.strangers.remove(&number)?.ousted.cancel();
        Some(())
    }

    fn oust_idler(&mut self, least_idle: Duration) -> Option<()> {
        let idlers = self.known.iter().filter_map(|(number, occupant)| {
            let activity = *occupant.activity.lock();
            (activity.requests == 0).then_some((activity.since, *number))
        });
        let (_, number) = idlers
            .min()
            .filter(|(since, _)| since.elapsed() >= least_idle)?;
        self.known.remove(&number)?.ousted.cancel();
        Some(())
    }
}

/// One connection's place, for as long as this lives.
pub(crate) struct Seat {
    seats: Arc<Seats>,
    number: u64,
    occupant: Arc<Occupant>,
}

impl Seat {
    /// Runs the connection, unless it loses its seat first.
    pub(crate) async fn keep(&self, connection: impl Future) {
        let mute = async {
            tokio::time::sleep(FIRST_REQUEST_TIMEOUT).await;
            if self.occupant.activity.lock().has_asked {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            _ = connection => {}
            () = mute => tracing::debug!("closing a connection with no request in {FIRST_REQUEST_TIMEOUT:?}"),
            () = self.occupant.ousted.cancelled() => tracing::debug!("closing a connection to make room for a new one"),
        }
    }

    /// Notes that a caller with good credentials uses it.
    pub(crate) fn make_known(&self) {
        if !std::mem::replace(&mut self.occupant.activity.lock().is_known, true) {
            let mut room = self.seats.room.lock();
            let entry = room.strangers.remove_entry(&self.number);
            room.known.extend(entry);
        }
    }

    /// Notes a request, which lasts until the result is dropped.
    pub(crate) fn begin(self: &Arc<Self>) -> Turn {
        let mut activity = self.occupant.activity.lock();
        activity.requests += 1;
        activity.has_asked = true;
        Turn(self.clone())
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut room = self.seats.room.lock();
        room.strangers.remove(&self.number);
        room.known.remove(&self.number);
    }
}

/// A request under way.
pub(crate) struct Turn(Arc<Seat>);

impl Turn {
    /// An answer that only a caller with good credentials can get makes the connection known.
    pub(crate) fn answered(&self, code: StatusCode) {
        if matches!(code.as_u16(), 200..300 | 403 | 404 | 409) {
            self.0.make_known();
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut activity = self.0.occupant.activity.lock();
        activity.requests -= 1;
        activity.since = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seats(most_strangers: usize, most: usize) -> Arc<Seats> {
        let (least_idle, room) = (Duration::ZERO, Mutex::default());
        Arc::new(Seats {
            most_strangers,
            most,
            least_idle,
            room,
        })
    }

    fn from(seats: &Arc<Seats>, host: u8) -> Arc<Seat> {
        seats.take(Some([192, 0, 2, host].into())).unwrap()
    }

    fn ousted<const N: usize>(seats: [&Arc<Seat>; N]) -> [bool; N] {
        seats.map(|seat| seat.occupant.ousted.is_cancelled())
    }

    #[test]
    fn a_flood_pushes_out_only_its_own_idle_strangers() {
        let seats = seats(5, 100);
        let [known, refused, asking] = [(); 3].map(|()| from(&seats, 1));
        let other = from(&seats, 2);
        known.begin().answered(StatusCode::OK);
        refused.begin().answered(StatusCode::UNAUTHORIZED);
        let _turn = asking.begin();
        let _flood = [(); 50].map(|()| from(&seats, 1));
        assert_eq!(
            ousted([&known, &refused, &asking, &other]),
            [false, true, false, false]
        );
    }

    #[test]
    fn when_all_is_full_the_idle_make_way_and_the_busy_never_do() {
        let seats = seats(2, 2);
        let [busy, idle] = [(); 2].map(|()| from(&seats, 1));
        let watch = busy.begin();
        watch.answered(StatusCode::OK);
        idle.begin().answered(StatusCode::OK);
        let third = from(&seats, 1);
        assert_eq!(ousted([&busy, &idle]), [false, true]);
        let turn = third.begin();
        turn.answered(StatusCode::OK);
        assert!(seats.take(None).is_none());
        drop((turn, third));
        assert!(seats.take(None).is_some());
    }
}
