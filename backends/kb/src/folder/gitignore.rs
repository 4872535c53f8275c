//! The patterns of `.gitignore` files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use parking_lot::Mutex;

type Compiled = Result<Arc<Gitignore>, ignore::Error>;

/// Every request reads the files again, but compiling one takes longer than a search.
#[derive(Default)]
pub(super) struct Gitignores(Mutex<HashMap<PathBuf, (Vec<u8>, Compiled)>>);

impl Gitignores {
    pub(super) fn compile(&self, folder: &Path, bytes: Vec<u8>) -> Compiled {
        if let Some((_, compiled)) = self
            .0
            .lock()
            .get(folder)
            .filter(|(known, _)| *known == bytes)
        {
            return compiled.clone();
        }
        let mut builder = GitignoreBuilder::new(folder);
        // Git reads bytes, so a comment may be in any encoding.
        for line in encoding_rs::UTF_8.decode(&bytes).0.lines() {
            // A malformed pattern matches nothing in git either.
            let _ = builder.add_line(None, &escape_braces(line));
        }
        let compiled = builder.build().map(Arc::new);
        self.0
            .lock()
            .insert(folder.to_owned(), (bytes, compiled.clone()));
        compiled
    }

    pub(super) fn forget_deleted_folders(&self) {
        self.0.lock().retain(|folder, _| folder.is_dir());
    }
}

/// To the library `{a,b}` is a choice, and to git it is text.
fn escape_braces(pattern: &str) -> String {
    let bare = pattern.replace("\\{", "{").replace("\\}", "}");
    bare.replace('{', "\\{").replace('}', "\\}")
}
