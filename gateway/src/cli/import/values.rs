//! One server's values: an editor's variables are translated, and secrets move to files.

use std::path::{Path, PathBuf};

use toolward_policy::scrub_text;
use toolward_protocol::{Json, quote};

use super::{Import, SECRETS};
use crate::config::{is_name_char, is_variable};

pub(super) struct Values<'a> {
    name: &'a str,
    server: Json<'a>,
    /// The project whose file this is, or else the file's own folder.
    workspace: PathBuf,
    in_project: bool,
    import: &'a mut Import,
}

enum Piece {
    Text(String),
    Variable(String),
}

impl<'a> Values<'a> {
    pub(super) fn new(
        name: &'a str,
        server: Json<'a>,
        file: &Path,
        import: &'a mut Import,
    ) -> Self {
        let mut workspace = file.parent().map(PathBuf::from).unwrap_or_default();
        let in_project = workspace.ends_with(".vscode") || workspace.ends_with(".cursor");
        if in_project {
            workspace.pop();
        }
        Self {
            name,
            server,
            workspace,
            in_project,
            import,
        }
    }

    pub(super) fn note(&mut self, note: impl AsRef<str>) {
        let note = format!("{}: {}", self.name, note.as_ref());
        if !self.import.notes.contains(&note) {
            self.import.notes.push(note);
        }
    }

    /// Editors start a project's servers in the project, so relative paths start there.
    pub(super) fn working_folder(&mut self) -> Option<String> {
        let cwd = match self.server.string("cwd").filter(|cwd| !cwd.is_empty()) {
            Some(cwd) if cwd.starts_with("${") => cwd.into_owned(),
            Some(cwd) => self.workspace.join(&*cwd).to_string_lossy().into_owned(),
            None if self.in_project => "${workspaceFolder}".to_owned(),
            None => return None,
        };
        Some(self.plain(&cwd))
    }

    /// `value` as a YAML string.
    pub(super) fn plain(&mut self, value: &str) -> String {
        quote(
            &self
                .pieces(value)
                .into_iter()
                .map(Piece::written)
                .collect::<String>(),
        )
    }

    /// Like [`Self::plain`], but a value that is or looks like a secret is read from a file named
    /// after `label`.
    pub(super) fn guarded(&mut self, label: &str, value: &str, is_secret: bool) -> String {
        let pieces = self.pieces(value);
        // In `Bearer ${TOKEN}`, the variable is the secret.
        let is_secret = is_secret && pieces.len() == 1;
        let written = pieces.into_iter().map(|piece| match piece {
            Piece::Text(text) if is_secret || looks_secret(&text) => self.put_away(label, text),
            piece => piece.written(),
        });
        quote(&written.collect::<String>())
    }

    fn put_away(&mut self, label: &str, secret: String) -> String {
        let label: String = label
            .chars()
            .filter(|c| is_name_char(*c))
            .take(64)
            .collect();
        let mut file = format!("{SECRETS}/{}.{label}", self.name);
        while self
            .import
            .secrets
            .iter()
            .any(|(taken, _)| taken.eq_ignore_ascii_case(&file))
        {
            file.push('_');
        }
        self.note(format!("a secret was moved to {file}"));
        let reference = format!("${{file:{file}}}");
        self.import.secrets.push((file, secret));
        reference
    }

    fn pieces(&mut self, value: &str) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let mut text = String::new();
        let mut rest = value;
        while let Some((before, (reference, after))) = rest
            .split_once("${")
            .and_then(|(before, open)| Some((before, open.split_once('}')?)))
        {
            text += before;
            match self.translate(reference) {
                Piece::Text(more) => text += &more,
                variable => pieces.extend([Piece::Text(std::mem::take(&mut text)), variable]),
            }
            rest = after;
        }
        pieces.push(Piece::Text(text + rest));
        pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
        pieces
    }

    fn translate(&mut self, reference: &str) -> Piece {
        let path = |path: &Path| Piece::Text(path.to_string_lossy().into_owned());
        let as_written = Piece::Text(format!("${{{reference}}}"));
        let variable = match reference.split_once(':').unwrap_or(("", reference)) {
            ("", "workspaceFolder" | "workspaceRoot") => return path(&self.workspace),
            ("", "workspaceFolderBasename") => {
                return path(Path::new(self.workspace.file_name().unwrap_or_default()));
            }
            ("", "pathSeparator" | "/") => return Piece::Text("/".to_owned()),
            ("", "userHome") => "HOME".to_owned(),
            // A wrapper such as mcp-remote fills in these variables itself, from its own
            // environment.
            ("", name)
                if self
                    .server
                    .object("env")
                    .string(name)
                    .is_some_and(|v| !v.contains("${")) =>
            {
                return as_written;
            }
            ("" | "env", name) if is_variable(name) => name.to_owned(),
            ("input", id) if !id.is_empty() => id
                .to_ascii_uppercase()
                .replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
            (kind, name) => {
                // What follows a colon may be a default, and the default may be a secret.
                let shown = if kind.is_empty() {
                    name.to_owned()
                } else {
                    format!("{kind}:…")
                };
                self.note(format!(
                    "`${{{shown}}}` can't be filled in, and was left as it is"
                ));
                return as_written;
            }
        };
        if reference != "userHome" {
            self.note(format!(
                "`${{{reference}}}` needs {variable} set where the gateway starts"
            ));
        }
        Piece::Variable(variable)
    }
}

impl Piece {
    fn written(self) -> String {
        match self {
            Self::Text(text) => text.replace("${", "$${"),
            Self::Variable(name) => format!("${{{name}}}"),
        }
    }
}

/// Errs towards yes, since a harmless value works from a file just as well.
pub(super) fn names_a_secret(name: &str) -> bool {
    const PARTS: [&str; 14] = [
        "key", "token", "secret", "pass", "pwd", "auth", "cred", "private", "session", "cookie",
        "bearer", "webhook", "conn", "header",
    ];
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    PARTS.iter().any(|part| name.contains(part))
        || words.any(|word| matches!(word, "pat" | "pw" | "pin" | "dsn" | "jwt" | "sig"))
}

fn looks_secret(text: &str) -> bool {
    let is_random = |word: &str| {
        let has = |kind: fn(&u8) -> bool| word.as_bytes().iter().any(kind);
        word.len() >= 16 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
    };
    let is_uuid = |word: &str| word.len() == 36 && word.split('-').count() == 5;
    let in_url = text
        .split_once("://")
        .is_some_and(|(_, rest)| rest.contains(['@', '?']));
    // `user=me;password=…`, or JSON.
    let in_pairs = text.contains(['=', '{']) && names_a_secret(text);
    in_url
        || in_pairs
        || text.contains("${") && text.contains(":-")
        || text
            .split(|c: char| !c.is_ascii_alphanumeric())
            .any(is_random)
        || text
            .split(|c: char| !c.is_ascii_hexdigit() && c != '-')
            .any(is_uuid)
        || scrub_text(text) != text
}
