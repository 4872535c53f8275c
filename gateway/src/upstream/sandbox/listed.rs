//! A path that the config gives to a confined process.

use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;

use toolward_sandbox::{Access, Grant, Kernel};

use super::folders::cannot_make;
use super::protection::Resolved;
use super::{Outcome, unenforceable};
use crate::config::Walk;
use crate::store::create_private_dir;

pub(super) struct Listed {
    pub(super) written: PathBuf,
    pub(super) access: Access,
}

impl Listed {
    fn is_to_be_made(&self) -> bool {
        self.written.as_os_str().as_encoded_bytes().ends_with(b"/")
    }

    fn mistake(&self, wrong: &str) -> String {
        format!("`sandbox` lists {}, {wrong}", self.written.display())
    }

    /// Gives where the path leads, unless it is yet to be made.
    pub(super) fn check(&self, protected: &Resolved) -> Outcome<Option<PathBuf>> {
        let walk = Walk::along(&self.written);
        if let Some(link) = protected.childs_link_in(&walk) {
            let link = link.display();
            return Err(self.mistake(&format!(
                "but a child could have made the link {link}; if it leads where you mean, list that instead"
            )));
        }
        match walk.error {
            _ if protected.paths.hides(&walk.end) => {
                Err(self.mistake("which is among the gateway's own files"))
            }
            None => Ok(Some(walk.end)),
            Some(error) if error.kind() != ErrorKind::NotFound => {
                Err(self.mistake(&format!("which can't be reached: {error}")))
            }
            Some(_) if self.is_to_be_made() => Ok(None),
            Some(_) => Err(self
                .mistake("which doesn't exist; for a file that the server makes, list its folder, and to have a folder made, end the path with `/`")),
        }
    }

    pub(super) fn grant(&self, protected: &Resolved) -> Outcome<Grant> {
        let path = match self.check(protected)? {
            Some(path) => path,
            None => {
                create_private_dir(&self.written)
                    .map_err(|error| cannot_make(&self.written, &error))?;
                (self.check(protected)?).ok_or_else(|| self.mistake("which has gone"))?
            }
        };
        let is_socket = path
            .symlink_metadata()
            .is_ok_and(|it| it.file_type().is_socket());
        match self.access {
            Access::Write if is_socket && !Kernel::filters_unix_sockets() => {
                let cause =
                    self.mistake("and allowing one socket needs Landlock ABI 9, from Linux 7.1");
                Err(unenforceable(&cause, None))
            }
            Access::Write if is_socket => Ok(Grant::new(path, Access::Full)),
            access => Ok(Grant::new(path, access)),
        }
    }
}
