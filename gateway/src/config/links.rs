//! Where a path leads, one symbolic link at a time.

use std::io;
use std::path::{Component, Path, PathBuf};

/// Linux gives up on a path after this many symbolic links.
const MOST_LINKS: usize = 40;

/// One pass along an absolute path. Each part is looked at once, so `end` is where these very `links`
/// lead, even if somebody is changing them.
pub(crate) struct Walk {
    /// Each with no link before its last part.
    pub links: Vec<PathBuf>,
    /// The file itself, or else the first part that can't be reached.
    pub end: PathBuf,
    /// Why the file itself wasn't reached.
    pub error: Option<io::Error>,
}

impl Walk {
    pub(crate) fn along(path: &Path) -> Self {
        let mut walk = Self {
            links: Vec::new(),
            end: PathBuf::new(),
            error: None,
        };
        walk.error = walk.follow(path).err();
        walk
    }

    /// The links, and then the end.
    pub(crate) fn names(self) -> impl Iterator<Item = PathBuf> {
        self.links.into_iter().chain([self.end])
    }

    fn follow(&mut self, path: &Path) -> io::Result<()> {
        for part in path.components() {
            match part {
                Component::CurDir => continue,
                Component::ParentDir => _ = self.end.pop(),
                _ => self.end.push(part),
            }
            match self.end.read_link() {
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
                Err(error) => return Err(error),
                Ok(_) if self.links.len() == MOST_LINKS => return Err(nix::Error::ELOOP.into()),
                Ok(target) => {
                    self.links.push(self.end.clone());
                    self.end.pop();
                    self.follow(&target)?;
                }
            }
        }
        Ok(())
    }
}
