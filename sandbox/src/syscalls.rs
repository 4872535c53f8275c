//! The seccomp filters, for what Landlock and namespaces leave open.
//!
//! They go by the socket that is made, and never by `connect`, `bind` or `sendto`: Python's asyncio
//! and many other runtimes use those on sockets of their own.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCondition as Condition, SeccompFilter,
    SeccompRule as Rule, sock_filter,
};

use crate::{Context, Outcome};

/// A system call with no rule is refused outright, and one with rules if any of them matches.
type Refused = BTreeMap<libc::c_long, Vec<Rule>>;

/// Landlock refuses only to attach a mount. An overlay that is never attached still makes files in any
/// folder, with the rights that a user namespace gives.
const MOUNTING: [libc::c_long; 8] = [
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_tree,
    SYS_OPEN_TREE_ATTR,
];
/// From Linux 6.15. `libc` has no name for it.
const SYS_OPEN_TREE_ATTR: libc::c_long = 467;
/// The kernel's keyrings are the user's, and the rest have a long record of flaws.
const NOT_FOR_SERVERS: [libc::c_long; 6] = [
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
];
const SHARED_IPC: [libc::c_long; 13] = [
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
];
/// No filter can see the arguments of these, and runtimes do without them on a kernel that lacks them.
const OPAQUE: [libc::c_long; 2] = [libc::SYS_io_uring_setup, libc::SYS_clone3];

/// What a confined process may use.
#[derive(Default)]
pub(crate) struct Allowed {
    pub(crate) internet_sockets: bool,
    pub(crate) unix_sockets: bool,
    /// System V's and POSIX's queues, semaphores and shared memory.
    pub(crate) ipc: bool,
}

/// `confined` is `None` for a process that is only kept from other processes.
pub(crate) fn restrict(confined: Option<&Allowed>) -> Outcome<()> {
    let install = || -> Result<(), seccompiler::Error> {
        let mut refused = towards_other_processes()?;
        refused.extend(outright(&MOUNTING));
        if let Some(allowed) = confined {
            refused.extend(outside(allowed)?);
            refuse(outright(&OPAQUE).collect(), libc::ENOSYS)?;
        }
        refuse(refused, libc::EPERM)
    };
    install().cannot("use seccomp")
}

fn towards_other_processes() -> Result<Refused, BackendError> {
    let request = |number: u64| Rule::new(vec![Condition::new(1, Dword, Eq, number)?]);
    // A limit of no CPU time ends a process as a signal would.
    let sets_anothers_limit = Rule::new(vec![
        Condition::new(0, Dword, Ne, 0)?,
        Condition::new(2, Qword, Ne, 0)?,
    ])?;
    let types_on_terminal = vec![request(libc::TIOCSTI as _)?, request(libc::TIOCLINUX as _)?];
    Ok(Refused::from([
        (libc::SYS_prlimit64, vec![sets_anothers_limit]),
        (libc::SYS_ioctl, types_on_terminal),
    ]))
}

fn outside(allowed: &Allowed) -> Result<Refused, BackendError> {
    let mut families = vec![libc::AF_UNSPEC];
    if allowed.internet_sockets {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    if allowed.unix_sockets {
        families.push(libc::AF_UNIX);
    }
    let is_not = |family: libc::c_int| Condition::new(0, Dword, Ne, family as u64);
    let other_family = families.into_iter().map(is_not).collect::<Result<_, _>>()?;
    // Netlink's other protocols reach other processes, and list the machine's sockets.
    let other_netlink = Rule::new(vec![
        Condition::new(0, Dword, Eq, libc::AF_NETLINK as u64)?,
        Condition::new(2, Dword, Ne, libc::NETLINK_ROUTE as u64)?,
    ])?;
    let mut pairs = vec![Rule::new(vec![is_not(libc::AF_UNIX)?])?];
    if !allowed.unix_sockets {
        // One of a pair of datagram sockets can still send to any path.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            let is_of_kind = Condition::new(1, Dword, MaskedEq(0xf), kind as u64)?;
            pairs.push(Rule::new(vec![is_of_kind])?);
        }
    }
    let new_user = libc::CLONE_NEWUSER as u64;
    let makes_user_namespace = Rule::new(vec![Condition::new(
        0,
        Dword,
        MaskedEq(new_user),
        new_user,
    )?])?;

    let sockets = vec![Rule::new(other_family)?, other_netlink];
    let mut refused = Refused::from([
        (libc::SYS_socket, sockets),
        (libc::SYS_socketpair, pairs),
        (libc::SYS_clone, vec![makes_user_namespace.clone()]),
        (libc::SYS_unshare, vec![makes_user_namespace]),
    ]);
    refused.extend(outright(&NOT_FOR_SERVERS));
    refused.extend(outright(&SHARED_IPC).filter(|_| !allowed.ipc));
    Ok(refused)
}

fn outright(calls: &[libc::c_long]) -> impl Iterator<Item = (libc::c_long, Vec<Rule>)> {
    calls.iter().map(|&call| (call, Vec::new()))
}

fn refuse(refused: Refused, errno: libc::c_int) -> Result<(), seccompiler::Error> {
    let (refusal, architecture) = (errno.cast_unsigned(), std::env::consts::ARCH.try_into()?);
    let on_match = SeccompAction::Errno(refusal);
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, on_match, architecture)?;
    let program = [without_x32().to_vec(), BpfProgram::try_from(filter)?].concat();
    seccompiler::apply_filter(&program)
}

/// x86-64 may offer each call under a second number, for its x32 ABI, which seccompiler's rules miss.
fn without_x32() -> [sock_filter; 3] {
    const X32_BIT: u32 = 0x4000_0000;
    let instruction = |code: u32, k, jf| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let refusal = libc::SECCOMP_RET_ERRNO | libc::ENOSYS.cast_unsigned();
    [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32_BIT, 1),
        instruction(libc::BPF_RET | libc::BPF_K, refusal, 0),
    ]
}
