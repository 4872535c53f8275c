//! The limit on failed sign-ins.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::time::Duration;

use toolward_protocol::Refusal;

use super::buckets::Buckets;

/// Failed sign-ins by address. The limit is checked only after a failure, so it can't lock out a
/// valid credential that shares an address with an attacker.
pub(crate) struct SignIns {
    hasher: RandomState,
    buckets: Buckets,
}

impl Default for SignIns {
    fn default() -> Self {
        const BURST: NonZeroU32 = NonZeroU32::new(20).unwrap();
        Self {
            hasher: RandomState::new(),
            buckets: Buckets::new(Duration::from_secs(3), BURST),
        }
    }
}

impl SignIns {
    /// Counts a wrong credential from `address`, and returns the refusal to send.
    pub(crate) fn failed(&self, address: IpAddr) -> Refusal {
        let network = match address.to_canonical() {
            // One machine commonly has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        match self.buckets.take(self.hasher.hash_one(network)) {
            Ok(()) => Refusal::Unauthenticated,
            Err(wait) => Refusal::TooManySignIns { wait },
        }
    }
}
