//! Landlock's rules: which files a process reaches, and that it reaches no other process.
//!
//! A rule only grants, and holds for all that is below a folder. So a grant that holds a protected
//! path becomes a rule for each sibling on the way down to that path. Whatever is made in those
//! folders later has no rule, which is why a protected file stays protected when it is replaced.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, fstat, openat};
use rustix::io::Errno;

use crate::protected::is_copy_of;
use crate::{Access, Context, Grant, Granted, Identities, Outcome, Protected};

/// The newest that has a right for files. A kernel leaves out those that it lacks.
const NEWEST: ABI = ABI::V9;

/// Is told of each file or folder that is granted for writing.
pub(crate) type OnWritable<'a> = &'a mut dyn FnMut(&Path, BorrowedFd<'_>) -> Outcome<()>;

pub(crate) struct Rules {
    ruleset: RulesetCreated,
    granted: Granted,
}

/// The way down from the grants to the protected paths.
struct Descent<'a> {
    rules: &'a mut Rules,
    protected: &'a Protected,
    identities: Identities,
    visited: HashSet<(PathBuf, Access)>,
    on_writable: OnWritable<'a>,
}

struct Opened {
    fd: OwnedFd,
    id: crate::FileId,
    kind: FileType,
}

impl Rules {
    pub(crate) fn new(is_confined: bool) -> Outcome<Self> {
        let scopes = match is_confined {
            true => Scope::Signal | Scope::AbstractUnixSocket,
            false => Scope::Signal.into(),
        };
        let ruleset = (Ruleset::default().handle_access(AccessFs::from_all(NEWEST)))
            .and_then(|ruleset| ruleset.scope(scopes)?.create());
        Ok(Self {
            ruleset: ruleset.cannot("use Landlock")?,
            granted: Granted::default(),
        })
    }

    /// Grants all of `grants` but what is `protected`.
    pub(crate) fn allow_around(
        &mut self,
        grants: &[Grant],
        protected: &Protected,
        on_writable: OnWritable<'_>,
    ) -> Outcome<()> {
        let mut descent = Descent {
            rules: self,
            protected,
            identities: protected.identities(),
            visited: HashSet::new(),
            on_writable,
        };
        (grants.iter()).try_for_each(|it| descent.visit(&it.path, Opened::at(&it.path)?, it.access))
    }

    /// Grants a path whole, and gives it opened if it is there.
    pub(crate) fn allow(&mut self, grant: &Grant) -> Outcome<Option<OwnedFd>> {
        let Some(file) = Opened::at(&grant.path)? else {
            return Ok(None);
        };
        self.add(&file, rights(grant.access))?;
        Ok(Some(file.fd))
    }

    fn add(&mut self, file: &Opened, mut rights: BitFlags<AccessFs>) -> Outcome<()> {
        if file.kind != FileType::Directory {
            rights &= AccessFs::from_file(NEWEST);
        }
        let added = (&mut self.ruleset).add_rule(PathBeneath::new(&file.fd, rights));
        added.map(drop).cannot("add a Landlock rule")
    }

    /// For this thread and all that it starts. It also keeps them from gaining privileges.
    pub(crate) fn enforce(self) -> Outcome<Granted> {
        self.ruleset.restrict_self().cannot("use Landlock")?;
        Ok(self.granted)
    }
}

impl Descent<'_> {
    fn visit(&mut self, path: &Path, file: Option<Opened>, mut access: Access) -> Outcome<()> {
        let protected = self.protected;
        if protected.keeps_unchanged(path) {
            access = Access::Read;
        }
        let Some(file) = file.filter(|_| !protected.hides(path)) else {
            return Ok(());
        };
        let hides_part = protected.hides_part_of(path);
        if !hides_part && (access == Access::Read || !protected.closes(path)) {
            return self.grant(path, &file, access);
        }
        if file.kind != FileType::Directory || !self.visited.insert((path.to_owned(), access)) {
            return Ok(());
        }
        match hides_part {
            true if !protected.may_list(path) => {}
            // Python lists a script's folder to import from it, and git lists a work tree.
            true => self.rules.add(&file, AccessFs::ReadDir.into())?,
            false => self.grant(path, &file, Access::Read)?,
        }
        // The way down is known, since a user may enter a folder and not list it.
        let below = protected.paths().flat_map(|it| it.strip_prefix(path));
        let on_the_way = BTreeSet::from_iter(below.filter_map(|it| it.iter().next()));
        for name in &on_the_way {
            let entry = Opened::inside(file.fd.as_fd(), name)?;
            self.visit(&path.join(name), entry, access)?;
        }
        let hidden = protected.hidden_in(path);
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            let name = entry.file_name();
            if !on_the_way.contains(&*name)
                && !protected.hides_by_prefix(&entry.path())
                && !hidden.iter().any(|original| is_copy_of(&name, original))
                && let Some(sibling) = Opened::inside(file.fd.as_fd(), &name)?
            {
                self.grant(&entry.path(), &sibling, access)?;
            }
        }
        Ok(())
    }

    fn grant(&mut self, path: &Path, file: &Opened, access: Access) -> Outcome<()> {
        // A hard link or a bind mount is a protected file under another name.
        let Some(access) = self.identities.limit(file.id, access) else {
            return Ok(());
        };
        self.rules.add(file, rights(access))?;
        self.rules.granted.0.push((file.id, access));
        match file.kind {
            FileType::Directory | FileType::RegularFile if access > Access::Read => {
                (self.on_writable)(path, file.fd.as_fd())
            }
            _ => Ok(()),
        }
    }
}

/// Each gives `None` for what is missing or out of the user's reach, and for a symbolic link: what a
/// link leads to has its own rule, or none.
impl Opened {
    /// It goes part by part, since systemd's `RestrictSUIDSGID=` refuses `openat2`.
    fn at(path: &Path) -> Outcome<Option<Self>> {
        match path.parent().zip(path.file_name()) {
            None if path == Path::new("/") => Self::inside(CWD, path.as_os_str()),
            None => Ok(None),
            Some((folder, name)) => match Self::at(folder)? {
                Some(folder) => Self::inside(folder.fd.as_fd(), name),
                None => Ok(None),
            },
        }
    }

    fn inside(folder: BorrowedFd<'_>, name: &OsStr) -> Outcome<Option<Self>> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let opened = openat(folder, name, flags, Mode::empty()).and_then(|fd| {
            let stat = fstat(&fd)?;
            Ok(Self {
                fd,
                id: (stat.st_dev, stat.st_ino),
                kind: FileType::from_raw_mode(stat.st_mode),
            })
        });
        match opened {
            Err(error @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => {
                Err(error).cannot(format!("open {}", name.display()))
            }
            opened => Ok(opened.ok().filter(|file| file.kind != FileType::Symlink)),
        }
    }
}

fn rights(access: Access) -> BitFlags<AccessFs> {
    let all = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    match access {
        Access::Read => AccessFs::from_read(NEWEST),
        Access::Write => all & !AccessFs::ResolveUnix,
        Access::Full => all,
    }
}

/// Adds the kernel's own files through which a process would get round the rules.
pub(crate) fn protect_kernel_files(protected: &mut Protected) {
    // Writing `cgroup.kill` is as good as a signal.
    protected.read_only.insert("/sys/fs/cgroup".into());
    if !rustix::process::geteuid().is_root() {
        return;
    }
    // Root needs no capability to name a program for the kernel to run, or to read a disk.
    (protected.read_only).extend(["/proc".into(), "/sys".into()]);
    let devices = fs::read_dir("/dev").into_iter().flatten().flatten();
    let is_disk = |device: &fs::DirEntry| {
        let name = device.file_name();
        let starts_with = |start: &str| name.as_encoded_bytes().starts_with(start.as_bytes());
        device.file_type().is_ok_and(|kind| kind.is_block_device())
            || ["bsg", "ng", "nvme", "sg"].into_iter().any(starts_with)
    };
    (protected.hidden).extend(devices.filter(is_disk).map(|device| device.path()));
}
