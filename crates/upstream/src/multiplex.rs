//! One HTTP/2 connection. It never takes more streams than the server allows, so no request waits
//! on it, and its window covers all its streams, so one that nobody reads starves no other.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use hyper::client::conn::http2::{Builder, Connection, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;

use crate::dial::Stream;
use crate::{Body, BoxError, ConnectionClass};

pub(crate) const PING_INTERVAL: Duration = Duration::from_secs(30);
pub(crate) const PING_TIMEOUT: Duration = Duration::from_secs(15);
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const MOST_STREAMS: u32 = 100;

type Driver = Connection<TokioIo<Stream>, Body, TokioExecutor>;

pub(crate) struct Multiplexed {
    sender: SendRequest<Body>,
    /// Shared with the task that polls it, as only it knows the server's limit. `None` once done.
    driver: Arc<Mutex<Option<Driver>>>,
    streams: AtomicUsize,
    used: AtomicBool,
    retired: AtomicBool,
}

impl Multiplexed {
    /// Returns once the server has said how many streams it takes.
    pub(crate) async fn open(
        stream: Stream,
        class: ConnectionClass,
    ) -> Result<Arc<Self>, BoxError> {
        let window = class.window() as u32;
        let (sender, driver) = Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .initial_max_send_streams(0)
            .initial_stream_window_size(window)
            .initial_connection_window_size(window * MOST_STREAMS)
            .max_header_list_size(1 << 20)
            .max_concurrent_reset_streams(4 * MOST_STREAMS as usize)
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .handshake(TokioIo::new(stream))
            .await?;
        let driver = Arc::new(Mutex::new(Some(driver)));
        let outcome = tokio::spawn(drive(driver.clone()));
        let connection = Self {
            sender,
            driver,
            streams: 0.into(),
            used: true.into(),
            retired: false.into(),
        };
        // hyper has no event for the arrival of the server's settings.
        while connection.limit() == 0 {
            if outcome.is_finished() {
                outcome.await??;
                return Err(
                    "the server closed the connection; it may refuse our certificate".into(),
                );
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(connection.into())
    }

    fn limit(&self) -> usize {
        let driver = self.driver.lock();
        let allowed = driver.as_ref().map_or(0, Driver::current_max_send_streams);
        allowed.min(MOST_STREAMS as usize)
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.retired.load(Relaxed) && !self.sender.is_closed()
    }

    /// Whether it has carried nothing since this was last asked.
    pub(crate) fn stayed_idle(&self) -> bool {
        !self.used.swap(false, Relaxed) && self.streams.load(Relaxed) == 0
    }

    pub(crate) fn slot(self: &Arc<Self>) -> Option<Slot> {
        // A full connection is passed over without taking its lock.
        let claim = |n| (n < MOST_STREAMS as usize && n < self.limit()).then_some(n + 1);
        self.streams.fetch_update(Relaxed, Relaxed, claim).ok()?;
        self.used.store(true, Relaxed);
        Some(Slot(self.clone()))
    }
}

async fn drive(driver: Arc<Mutex<Option<Driver>>>) -> hyper::Result<()> {
    let outcome = poll_fn(|cx| match &mut *driver.lock() {
        Some(driver) => Pin::new(driver).poll(cx),
        None => Ok(()).into(),
    })
    .await;
    driver.lock().take();
    outcome
}

/// The right to one stream.
pub(crate) struct Slot(Arc<Multiplexed>);

impl Slot {
    pub(crate) fn sender(&self) -> SendRequest<Body> {
        self.0.sender.clone()
    }

    /// Keeps new streams off the connection. Those under way go on.
    pub(crate) fn retire(&self) {
        self.0.retired.store(true, Relaxed);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.streams.fetch_sub(1, Relaxed);
    }
}
