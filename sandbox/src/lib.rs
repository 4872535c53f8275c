//! Confines a process with the kernel alone: Landlock for files and signals, seccomp for system
//! calls, and namespaces where the machine allows them.
//!
//! A restriction can't be lifted, and safe Rust runs no code between `fork` and `exec`. So the caller
//! starts its own program again as a helper, and sends it a [`Spec`]. The helper restricts itself and
//! then executes the server.

mod control;
mod files;
mod helper;
mod init;
mod kernel;
mod levels;
mod loopback;
mod mark;
mod mounts;
mod namespaces;
mod privileges;
mod protected;
mod spec;
mod syscalls;

use std::fmt::Display;

pub use control::{Control, Started};
pub use helper::run_if_helper;
pub use kernel::{Kernel, Namespaces, require_landlock};
pub use levels::confine_self;
pub use loopback::{MOST_FORWARDED_HOSTS, PROXY};
pub use mark::is_peer_sandboxed;
pub use protected::{FileId, Granted, Identities, Protected};
pub use spec::{Access, Confinement, Grant, Network, Program, Spec};

/// The error says what could not be done, for the operator.
type Outcome<T> = Result<T, String>;

trait Context<T> {
    /// `action` follows "cannot".
    fn cannot(self, action: impl Display) -> Outcome<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn cannot(self, action: impl Display) -> Outcome<T> {
        self.map_err(|error| format!("cannot {action}: {error}"))
    }
}
