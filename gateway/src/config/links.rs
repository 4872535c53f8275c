//! Where a path leads, one symbolic link at a time.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Linux gives up on a path after this many symbolic links.
const MOST_LINKS: usize = 40;

/// Adds each link on the way to `path`, then the file itself or the first part that is missing.
pub(crate) fn trace(path: &Path, names: &mut HashSet<PathBuf>) {
    let mut path = path.to_owned();
    'links: for _ in 0..MOST_LINKS {
        let mut reached = PathBuf::new();
        let mut parts = path.components();
        while let Some(part) = parts.next() {
            let next = reached.join(part);
            if let Ok(target) = next.read_link() {
                names.insert(next);
                path = reached
                    .join(target)
                    .join(parts.as_path())
                    .components()
                    .collect();
                continue 'links;
            }
            // No link is left in `next`, so this only resolves `..`.
            match next.canonicalize() {
                Ok(real) => reached = real,
                Err(_) => {
                    reached = next;
                    break;
                }
            }
        }
        names.insert(reached);
        return;
    }
}
