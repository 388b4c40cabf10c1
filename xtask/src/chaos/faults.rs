//! The faults. Each one but a silence has passed when its function returns.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use corral_testkit::{Signal, run, with_ulimit};
use fastrand::Rng;

use super::site::Site;
use super::{retries, stall};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Fault {
    /// The only API server in use is killed, and starts again
    Restart,
    /// One of two API servers is cut off from etcd for a while
    Lag,
    /// One of two API servers is killed, and starts again
    Death,
    /// etcd keeps no history, while clients reconnect
    Compaction,
    /// The proxy is killed
    Kill,
    /// The proxy restarts, and can write no file
    FullState,
    /// The proxy restarts on damaged files
    CorruptState,
    /// Every request gets 429
    Throttling,
    /// Every request gets a 5xx
    Errors,
    /// Connections are reset, on both sides of the proxy
    Resets,
    /// The proxy's token is refused, and its file is renewed late
    TokenExpiry,
    /// The server's CA changes, and its file is renewed late
    CaRotation,
    /// Clients stop reading
    Stall,
    /// The proxy's connections to the server go silent for good
    Silence,
    /// The clients' connections go silent for good
    ClientSilence,
}

/// Whom a fault befalls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Victim {
    Both,
    Mortal,
    Survivor,
}

impl Fault {
    pub(super) fn victim(self) -> Victim {
        match self {
            Self::Restart | Self::Lag | Self::Death | Self::Compaction => Victim::Both,
            Self::Kill | Self::FullState | Self::CorruptState => Victim::Mortal,
            _ => Victim::Survivor,
        }
    }

    /// `patient` allows a minute's wait for one of the proxy's own timeouts.
    pub(super) fn inflict(self, site: &mut Site, random: &mut Rng, patient: bool) -> Result<()> {
        match self {
            Self::Restart => restart(site),
            Self::Lag => lag(site, random),
            Self::Death => death(site),
            Self::Compaction => compaction(site, random),
            Self::Kill => kill(site, random),
            Self::FullState => {
                let proxy = site.mortal.proxy()?;
                proxy.restart_as(&with_ulimit("-f 0", proxy.command()));
            }
            Self::CorruptState => corrupt_state(site, random)?,
            Self::Throttling => retries::refuse(site, 429)?,
            Self::Errors => retries::refuse(site, [500, 502, 503, 504][random.usize(..4)])?,
            Self::Resets => resets(site, random),
            Self::TokenExpiry => token_expiry(site, random)?,
            Self::CaRotation => {
                site.front.rotate_authority();
                site.front.cut();
                linger(random);
                fs::write(&site.survivor.authority_file, &site.front.endpoint().ca)?;
            }
            Self::Stall => {
                site.survivor.clients.signal_oldest(Signal::STOP);
                stall::stop_reading(site, patient)?;
                site.survivor.clients.signal_oldest(Signal::CONT);
            }
            Self::Silence => site.survivor.wire.silence(),
            Self::ClientSilence => site.survivor.clients.wire.silence(),
        }
        Ok(())
    }
}

/// Lets a fault last for a second or so.
fn linger(random: &mut Rng) {
    sleep(Duration::from_millis(random.u64(500..1500)));
}

fn restart(site: &mut Site) {
    let first = site.lab.endpoint().clone();
    site.mortal.wire.retarget(&[first.address()]);
    site.balancer.retarget(&[]);
    site.mortal.wire.reset();
    site.balancer.reset();
    site.lab.restart_apiserver();
    use_both_servers(site);
}

fn death(site: &mut Site) {
    site.balancer.retarget(&[site.lab.endpoint().address()]);
    site.second.restart();
    use_both_servers(site);
}

fn use_both_servers(site: &Site) {
    let servers = [
        site.lab.endpoint().address(),
        site.second.endpoint().address(),
    ];
    site.mortal.wire.retarget(&servers);
    site.balancer.retarget(&servers);
}

/// Connections move between the servers meanwhile, taking versions that one has yet to see.
fn lag(site: &Site, random: &mut Rng) {
    site.store_wire.set_paused(true);
    for _ in 0..3 {
        linger(random);
        site.mortal.wire.reset();
        site.balancer.reset();
    }
    site.store_wire.set_paused(false);
}

fn compaction(site: &Site, random: &mut Rng) {
    for step in 0..20 {
        site.lab.store().compact(site.truth.revision());
        if step == 5 {
            site.mortal.wire.reset();
            site.balancer.reset();
        }
        sleep(Duration::from_millis(random.u64(50..150)));
    }
}

/// Its clients have not had all that it sent.
fn kill(site: &mut Site, random: &mut Rng) {
    let mortal = &mut site.mortal;
    mortal.clients.wire.set_paused(true);
    linger(random);
    mortal.process().signal(Signal::KILL);
    mortal.process().wait();
    mortal.clients.wire.reset();
    mortal.clients.wire.set_paused(false);
    mortal.restart();
}

/// A damaged `state.json` must be refused by name. The other files must be replaced or ignored.
fn corrupt_state(site: &mut Site, random: &mut Rng) -> Result<()> {
    let proxy = site.mortal.proxy()?;
    proxy.kill();
    let file = proxy.state_dir().join("state.json");
    let good = fs::read(&file)?;
    fs::write(&file, &good[..random.usize(..good.len() - 2)])?;
    let output = run(proxy.command());
    let refused =
        output.status.code() == Some(2) && output.stderr.contains("state.json is corrupt");
    ensure!(refused, "a damaged state.json was not refused: {output:?}");
    fs::write(&file, &good)?;
    for name in ["ca.crt", "deleted-namespaces.json"] {
        let noise = Vec::from_iter((0..100).map(|_| random.u8(..)));
        fs::write(proxy.state_dir().join(name), noise)?;
    }
    proxy.restart();
    Ok(())
}

/// Each reset loses what was on its way.
fn resets(site: &Site, random: &mut Rng) {
    let (upstream, downstream) = (&site.survivor.wire, &site.survivor.clients.wire);
    for wire in [upstream, downstream, upstream, downstream] {
        sleep(Duration::from_millis(random.u64(100..500)));
        wire.set_paused(true);
        sleep(Duration::from_millis(random.u64(..500)));
        wire.reset();
        wire.set_paused(false);
    }
}

/// The front refuses the token, since the server issues none for less than ten minutes.
fn token_expiry(site: &Site, random: &mut Rng) -> Result<()> {
    let file = &site.survivor.token_file;
    site.front.fail(&fs::read_to_string(file)?, 401);
    site.front.cut();
    linger(random);
    Ok(fs::write(file, site.account().token())?)
}
