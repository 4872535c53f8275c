//! Capabilities and resource limits.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use crate::{Context, Outcome};

/// What lets root act as any user. Its other capabilities lead round Landlock: `CAP_SYS_ADMIN` and
/// `CAP_PERFMON`, for example, read any process's environment.
pub(crate) const AS_ANY_USER: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SYS_CHROOT);

/// Under `no_new_privs`, which Landlock sets, not even root gets the others back by `exec`.
pub(crate) fn keep_only(kept: CapabilitySet) -> Outcome<()> {
    let held = capabilities(None).cannot("read the capabilities")?;
    let sets = CapabilitySets {
        effective: held.effective & kept,
        permitted: held.permitted & kept,
        inheritable: held.inheritable & kept,
    };
    // A service manager may forbid the call to a service that has none.
    if sets == held {
        return Ok(());
    }
    set_capabilities(None, sets).cannot("drop capabilities")
}

/// A lower limit that is in force already stays.
pub(crate) fn limit(resource: Resource, most: u64) -> Outcome<()> {
    let most = Some(most.min(getrlimit(resource).maximum.unwrap_or(most)));
    let limit = Rlimit {
        current: most,
        maximum: most,
    };
    setrlimit(resource, limit).cannot("set a resource limit")
}
