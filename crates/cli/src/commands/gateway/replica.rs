//! The flags that make a gateway one of several replicas.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use corral_gateway::Replication;

use crate::serving::namespaced_name;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Replicas")]
pub(super) struct ReplicaArgs {
    /// Serve only while holding this Lease, and otherwise relay to the replica that holds it
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "advertise", value_parser = namespaced_name)]
    lease: Option<(String, String)>,
    /// Where the other replicas reach this one's listen address, such as the pod's IP and port
    #[arg(long, value_name = "IP:PORT", requires = "lease", value_parser = reachable)]
    advertise: Option<SocketAddr>,
    /// How long a silent replica keeps the Lease
    #[arg(long, value_name = "DURATION", default_value = "15s", requires = "lease", value_parser = seconds)]
    lease_duration: u32,
}

impl ReplicaArgs {
    pub(super) fn replication(&self) -> Option<Replication> {
        let ((namespace, name), advertise) = self.lease.clone().zip(self.advertise)?;
        Some(Replication {
            namespace,
            name,
            advertise,
            seconds: self.lease_duration,
        })
    }
}

/// A pod's template cannot know its address family, so brackets are optional for both.
fn reachable(text: &str) -> Result<SocketAddr, &'static str> {
    let parsed = text.rsplit_once(':').and_then(|(ip, port)| {
        let bare = ip.strip_prefix('[').and_then(|ip| ip.strip_suffix(']'));
        Some(SocketAddr::new(
            bare.unwrap_or(ip).parse::<IpAddr>().ok()?,
            port.parse().ok()?,
        ))
    });
    (parsed.filter(|address| !address.ip().is_unspecified() && address.port() != 0))
        .ok_or("expected this replica's own IP address and port, such as 10.0.0.7:9001")
}

fn seconds(text: &str) -> Result<u32, &'static str> {
    let signed = text.parse::<jiff::SignedDuration>().ok();
    (signed.and_then(|signed| Duration::try_from(signed).ok()))
        .filter(|duration| duration.subsec_nanos() == 0)
        .and_then(|duration| u32::try_from(duration.as_secs()).ok())
        .filter(|seconds| (2..=3600).contains(seconds))
        .ok_or("expected whole seconds from 2s to 1h, such as 15s")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_advertised_address_names_one_machine_in_either_family() {
        assert_eq!(
            reachable("[10.0.0.7]:9001"),
            Ok(([10, 0, 0, 7], 9001).into())
        );
        assert_eq!(
            reachable("fd00::7:9001"),
            Ok("[fd00::7]:9001".parse().unwrap())
        );
        for bad in [
            "0.0.0.0:9001",
            "[::]:9001",
            "10.0.0.7:0",
            "10.0.0.7",
            "[$(POD_IP)]:9001",
        ] {
            assert!(reachable(bad).is_err(), "{bad}");
        }
    }
}
