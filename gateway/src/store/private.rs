//! Files and folders that only this user can read.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// Makes a folder, and those above it, that only this user can enter.
pub(crate) fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Opens a file to append to, and creates it if there is none.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    appending().open(path)
}

/// The text of the file `name` in `dir`. If it is missing or empty, `make` gives its text first.
pub(crate) fn read_or_create_private(
    dir: &Path,
    name: &str,
    make: impl FnOnce() -> String,
) -> io::Result<String> {
    create_private_dir(dir)?;
    let mut file = appending().read(true).open(dir.join(name))?;
    // Processes that start together must end up with the same text.
    file.lock()?;
    let mut text = String::new();
    if file.read_to_string(&mut text)? == 0 {
        text = make();
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
    }
    Ok(text)
}

fn appending() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).append(true).mode(0o600);
    options
}
