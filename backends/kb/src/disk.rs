//! Files that survive a crash and several processes.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The format version of every JSON file in the state folder.
const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

/// `None` if there is no such file.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || {
        let Some(bytes) = read(path)? else {
            return Ok(None);
        };
        let Versioned { version, body } = serde_json::from_slice(&bytes)?;
        ensure!(
            version <= VERSION,
            "it has version {version}, and this toolward-kb reads up to {VERSION}"
        );
        Ok(Some(serde_json::from_value(body)?))
    };
    read().with_context(|| format!("can't read {}", path.display()))
}

pub(crate) fn write_json(path: &Path, body: &impl Serialize) -> Result<()> {
    let bytes = serde_json::to_vec(&Versioned {
        version: VERSION,
        body,
    })?;
    write(path, |file| file.write_all(&bytes))
}

/// `None` if there is no such file.
pub(crate) fn read(path: &Path) -> std::io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Afterwards the file is whole and on disk, or it is as it was.
pub(crate) fn write(
    path: &Path,
    fill: impl FnOnce(&mut File) -> std::io::Result<()>,
) -> Result<()> {
    let write = || {
        let folder = path.parent().context("it has no folder")?;
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        fill(draft.as_file_mut())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        anyhow::Ok(File::open(folder)?.sync_all()?)
    };
    write().with_context(|| format!("can't write {}", path.display()))
}

/// Waits for other processes. The lock ends when the file is dropped or the process dies.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let lock = || {
        fs::create_dir_all(path.parent().context("it has no folder")?)?;
        let file = File::create(path)?;
        file.lock()?;
        anyhow::Ok(file)
    };
    lock().with_context(|| format!("can't lock {}", path.display()))
}

/// The names in a folder, less the drafts that [`write`] is filling. A missing folder has none.
pub(crate) fn names(folder: &Path) -> Result<Vec<String>> {
    let list = || {
        let mut names = Vec::new();
        if folder.try_exists()? {
            for entry in fs::read_dir(folder)? {
                names.push(entry?.file_name().to_string_lossy().into_owned());
            }
        }
        names.retain(|name| !name.starts_with('.'));
        anyhow::Ok(names)
    };
    list().with_context(|| format!("can't list {}", folder.display()))
}

/// Afterwards the files are gone, also after a crash.
pub(crate) fn remove(folder: &Path, names: &[String]) -> Result<()> {
    let remove = || {
        for name in names {
            match fs::remove_file(folder.join(name)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        File::open(folder)?.sync_all()
    };
    remove().with_context(|| format!("can't remove a file from {}", folder.display()))
}

/// Removes what is in the folder and isn't wanted.
pub(crate) fn sweep(
    folder: &Path,
    wanted: &HashSet<String>,
    remove: fn(&Path) -> std::io::Result<()>,
) -> Result<()> {
    for name in names(folder)?.iter().filter(|name| !wanted.contains(*name)) {
        let path = folder.join(name);
        remove(&path).with_context(|| format!("can't remove {}", path.display()))?;
    }
    Ok(())
}

/// A file name that stands for these parts, and for no other way of dividing their bytes.
pub(crate) fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hash = ring::digest::Context::new(&ring::digest::SHA256);
    for part in parts {
        hash.update(&(part.as_ref().len() as u64).to_le_bytes());
        hash.update(part.as_ref());
    }
    hex::encode(&hash.finish().as_ref()[..16])
}
