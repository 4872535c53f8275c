//! A mount namespace in which only the writable grants are not read-only.
//!
//! Landlock has no right for `chmod`, `chown`, times or extended attributes, but a read-only mount
//! refuses those too.

use std::ffi::OsString;
use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::mount::{
    MountFlags, MountPropagationFlags, mount, mount_bind, mount_bind_recursive, mount_change,
    mount_remount,
};

use crate::{Context, Outcome};

pub(crate) const SHARED_MEMORY: &str = "/dev/shm";
const HOSTS: &str = "/etc/hosts";
/// A user namespace may not lift these, so a remount has to repeat them.
const KEPT_OPTIONS: [(&[u8], MountFlags); 4] = [
    (b"nosuid", MountFlags::NOSUID),
    (b"nodev", MountFlags::NODEV),
    (b"noexec", MountFlags::NOEXEC),
    (b"nosymfollow", MountFlags::NOSYMFOLLOW),
];

pub(crate) struct Mounts {
    writable: Vec<PathBuf>,
}

impl Mounts {
    /// The process has to be in a mount namespace of its own.
    pub(crate) fn new() -> Outcome<Self> {
        let one_way = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
        mount_change("/", one_way).cannot("set up a mount namespace")?;
        Ok(Self { writable: vec![] })
    }

    /// Mounts `file`, which is at `path`, on itself.
    pub(crate) fn keep_writable(&mut self, path: &Path, file: BorrowedFd<'_>) -> Outcome<()> {
        // No file can be renamed from one mount to another, so there are as few as can be.
        if !self.is_writable(path) {
            let opened = format!("/proc/self/fd/{}", file.as_raw_fd());
            mount_bind_recursive(&opened, &opened).cannot(format!("mount {}", path.display()))?;
            self.writable.push(path.to_owned());
        }
        Ok(())
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|above| path.starts_with(above))
    }

    /// Python's `multiprocessing` keeps its semaphores there.
    pub(crate) fn replace_shared_memory(&mut self) -> Outcome<()> {
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        mount(
            "tmpfs",
            SHARED_MEMORY,
            "tmpfs",
            flags,
            c"size=64m,nr_inodes=4k",
        )
        .cannot(format!("mount {SHARED_MEMORY}"))?;
        self.writable.push(SHARED_MEMORY.into());
        Ok(())
    }

    /// Without this the file is unreadable all the same.
    pub(crate) fn mask(&self, file: &Path) {
        let _only_for_convenience = mount_bind("/dev/null", file);
    }

    /// Gives the path that the new file has, if the machine has a file to replace.
    pub(crate) fn replace_hosts(&self, text: &str, temp: &Path) -> Outcome<Option<PathBuf>> {
        let (Ok(target), draft) = (fs::canonicalize(HOSTS), temp.join("hosts")) else {
            return Ok(None);
        };
        let replace = || {
            fs::write(&draft, text)?;
            mount_bind(&draft, &target)?;
            Ok::<_, std::io::Error>(target)
        };
        replace().map(Some).cannot(format!("replace {HOSTS}"))
    }

    pub(crate) fn make_rest_read_only(self) -> Outcome<()> {
        let table = fs::read("/proc/self/mountinfo").cannot("list the mounts")?;
        // Of the mounts on one path, only the last can be reached.
        let mounts: std::collections::BTreeMap<_, _> = table
            .split(|&byte| byte == b'\n')
            .filter_map(parse)
            .collect();
        for (path, flags) in mounts.iter().filter(|(path, _)| !self.is_writable(path)) {
            match mount_remount(path, *flags | MountFlags::BIND | MountFlags::RDONLY, "") {
                // The process can't reach such a mount either.
                Ok(()) | Err(Errno::NOENT | Errno::ACCESS | Errno::INVAL | Errno::NOTDIR) => {}
                Err(Errno::STALE | Errno::NOTCONN) => {}
                Err(error) => return Err(error).cannot(format!("remount {}", path.display())),
            }
        }
        Ok(())
    }
}

/// The mount point and the options in a line of proc_pid_mountinfo(5).
fn parse(line: &[u8]) -> Option<(PathBuf, MountFlags)> {
    let mut fields = line.split(|&byte| byte == b' ').skip(4);
    let (escaped, options) = (fields.next()?, fields.next()?);
    let mut pieces = escaped.split(|&byte| byte == b'\\');
    let mut path = pieces.next()?.to_vec();
    for piece in pieces {
        let (octal, rest) = piece.split_at_checked(3)?;
        path.push(u8::from_str_radix(str::from_utf8(octal).ok()?, 8).ok()?);
        path.extend(rest);
    }
    let has = |name: &[u8]| options.split(|&byte| byte == b',').any(|it| it == name);
    let flags = KEPT_OPTIONS.into_iter().filter(|(name, _)| has(name));
    let path = OsString::from_vec(path).into();
    Some((path, flags.map(|(_, flag)| flag).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_is_unescaped_and_its_locked_options_are_kept() {
        let line = br"36 35 98:0 / /mnt/my\040disk\134x rw,nosuid,noexec,relatime - ext4 /dev/a rw";
        let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
        assert_eq!(parse(line), Some((r"/mnt/my disk\x".into(), flags)));
    }
}
