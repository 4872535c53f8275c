//! A child's temporary folder.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, chmod, openat, renameat, unlinkat};
use rustix::io::Errno;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::store::create_private_dir;

/// A process that has outlived the child may go on making files.
const LONGEST_DELETION: Duration = Duration::from_secs(60);

/// It is deleted when this is dropped.
pub(super) struct Temp {
    pub(super) path: PathBuf,
    /// Tells other gateways on this `state_dir` that the folder is in use. It is a file beside the
    /// folder, since any child may open a folder, and so lock it.
    lock: Option<File>,
}

impl Temp {
    /// The name is short, since the path of a Unix socket in the folder may have only 107 bytes.
    pub(super) fn make_in(parent: &Path) -> io::Result<Self> {
        let path = parent.join(format!("{:08x}", rand::random::<u32>()));
        let lock = File::create_new(path.with_extension("lock"))?;
        lock.lock()?;
        create_private_dir(&path)?;
        let lock = Some(lock);
        Ok(Self { path, lock })
    }

    pub(super) async fn delete(mut self) {
        if let Some(deleting) = self.start_deleting() {
            let _logged = deleting.await;
        }
    }

    fn start_deleting(&mut self) -> Option<JoinHandle<()>> {
        let (path, lock) = (self.path.clone(), self.lock.take()?);
        let runtime = Handle::try_current().ok()?;
        Some(runtime.spawn_blocking(move || delete(&path, lock)))
    }
}

impl Drop for Temp {
    fn drop(&mut self) {
        self.start_deleting();
    }
}

/// Deletes the folders in `parent` that a killed gateway left.
pub(super) fn delete_left_behind(parent: &Path) {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let locks = entries.map(|entry| entry.path());
    for path in locks.filter(|path| path.extension().is_some_and(|it| it == "lock")) {
        // A lock file with nothing beside it may be about to be locked.
        if ["", "trash"]
            .iter()
            .any(|end| path.with_extension(end).exists())
            && let Ok(lock) = File::open(&path)
            && lock.try_lock().is_ok()
        {
            delete(&path.with_extension(""), lock);
        }
    }
}

/// The lock file goes last, so that a later gateway takes up what is left.
fn delete(folder: &Path, _lock: File) {
    let deleted =
        Trash::delete(folder).and_then(|()| fs::remove_file(folder.with_extension("lock")));
    if let Err(error) = deleted {
        tracing::warn!(%error, "cannot delete the temporary folder {}", folder.display());
    }
}

/// Each folder is moved here before it is emptied. `fs::remove_dir_all` takes a stack frame and a
/// descriptor for each level, and a child decides how many levels there are.
struct Trash {
    folder: OwnedFd,
    deadline: Instant,
}

impl Trash {
    fn delete(folder: &Path) -> io::Result<()> {
        let path = folder.with_extension("trash");
        create_private_dir(&path)?;
        let trash = Self {
            folder: File::open(&path)?.into(),
            deadline: Instant::now() + LONGEST_DELETION,
        };
        match trash.take(CWD, folder) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(error) => return Err(error.into()),
        }
        // A listing may miss what is moved in meanwhile.
        while each_name(trash.folder.as_fd(), |name| trash.empty_and_remove(name))? > 0 {}
        fs::remove_dir(&path)
    }

    /// Moves a folder here. Its owner may have taken its own rights to it away.
    fn take(
        &self,
        parent: BorrowedFd<'_>,
        name: impl rustix::path::Arg + Copy,
    ) -> Result<(), Errno> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let opened = openat(parent, name, flags, Mode::empty())?;
        chmod(format!("/proc/self/fd/{}", opened.as_raw_fd()), Mode::RWXU)?;
        renameat(
            parent,
            name,
            &self.folder,
            format!("{:x}", rand::random::<u64>()),
        )
    }

    fn empty_and_remove(&self, name: &CStr) -> io::Result<()> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let folder = openat(&self.folder, name, flags, Mode::empty())?;
        each_name(folder.as_fd(), |entry| {
            self.check_deadline()?;
            match unlinkat(&folder, entry, AtFlags::empty()) {
                Err(Errno::ISDIR) => Ok(self.take(folder.as_fd(), entry)?),
                removed => Ok(removed?),
            }
        })?;
        Ok(unlinkat(&self.folder, name, AtFlags::REMOVEDIR)?)
    }

    fn check_deadline(&self) -> io::Result<()> {
        (Instant::now() < self.deadline)
            .then_some(())
            .ok_or(io::ErrorKind::TimedOut.into())
    }
}

/// Gives the number of names.
fn each_name(folder: BorrowedFd<'_>, visit: impl Fn(&CStr) -> io::Result<()>) -> io::Result<u64> {
    let mut count = 0;
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        if ![c".", c".."].contains(&entry.file_name()) {
            visit(entry.file_name())?;
            count += 1;
        }
    }
    Ok(count)
}
