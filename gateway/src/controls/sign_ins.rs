//! The limit on failed sign-ins.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use toolward_policy::network_of;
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
        match self.buckets.take(self.hasher.hash_one(network_of(address))) {
            Ok(()) => Refusal::Unauthenticated,
            Err(wait) => Refusal::TooManySignIns { wait },
        }
    }
}
