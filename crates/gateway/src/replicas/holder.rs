//! A replica's name in the Lease, which also tells the others where to reach it.

use std::{fmt, net::SocketAddr};

const FORMAT: &str = "kube-corral.v1";

/// One run of one replica.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Holder {
    pub(super) address: SocketAddr,
    /// Tells it from an earlier or later process at the same address.
    pub(super) run: u64,
}

impl Holder {
    /// `None` for a `holderIdentity` that no gateway wrote.
    pub(super) fn parse(identity: &str) -> Option<Self> {
        let rest = identity.strip_prefix(FORMAT)?.strip_prefix('_')?;
        let (address, run) = rest.split_once('_')?;
        Some(Self {
            address: address.parse().ok()?,
            run: u64::from_str_radix(run, 16).ok()?,
        })
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{FORMAT}_{}_{:016x}", self.address, self.run)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_gateways_identity_gives_an_address() {
        for address in ["10.0.0.7:9001", "[fd00::7]:9001"] {
            let address = address.parse().unwrap();
            let holder = Holder { address, run: 7 };
            assert_eq!(Holder::parse(&holder.to_string()), Some(holder));
        }
        for foreign in ["", "10.0.0.7:9001_7", "kube-corral.v2_10.0.0.7:9001_7"] {
            assert_eq!(Holder::parse(foreign), None);
        }
    }
}
