//! What a file is, by its name.

use std::path::Path;

use serde::{Deserialize, Serialize};
use toolward_search::parts;

const CODE_EXTENSIONS: &str = "bash bat c cc cjs clj cmake cmd cpp cs css cts cxx dart dockerfile \
    erl ex exs fish fs go gql gradle graphql groovy h hcl hh hpp hs java jl js jsx kt kts less lua m \
    mjs mk ml mm mts nix php pl pm proto ps1 py pyi r rb rego rs sass scala scss sh sql svelte swift \
    tex tf thrift ts tsx vb vue zig zsh";
const SETTINGS_EXTENSIONS: &str = "cfg conf ini properties toml";
const CODE_NAMES: &str = "containerfile dockerfile gemfile gnumakefile jenkinsfile justfile makefile \
    procfile rakefile vagrantfile";
const TEXT_NAMES: &str = "authors changelog contributing copying license notice readme";
const GENERATED_ENDINGS: &str = "-lock.json -lock.yaml -lock.yml -shrinkwrap.json .bundle.js \
    .chunk.js .lock.hcl .lock.json .min.css .min.js .min.mjs";
const SECRET_WORDS: &str = "credential credentials secret secrets";

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Format {
    Text,
    Markdown,
    Mdx,
    Rst,
    AsciiDoc,
    Html,
    Json,
    Yaml,
    Code,
    Csv,
    Tsv,
    Pdf,
    Docx,
    Pptx,
    Xlsx,
    Xlsm,
    /// Known only so that its author can be told to save it as `.docx`.
    Doc,
    /// Likewise, as `.pptx`.
    Ppt,
    /// Likewise, as `.xlsx`.
    Xls,
    /// Not searched, so that no question comes upon it.
    Secrets,
    /// Not searched.
    Other,
}

impl Format {
    pub fn of(path: &str) -> Self {
        let name = Path::new(path).file_name().unwrap_or_default();
        let name = name.to_string_lossy().to_ascii_lowercase();
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let generated = GENERATED_ENDINGS.split(' ').any(|end| name.ends_with(end));
        if generated {
            return Self::Other;
        }
        if holds_secrets(Path::new(path), extension) {
            return Self::Secrets;
        }
        match extension {
            "txt" | "text" => Self::Text,
            "md" | "markdown" => Self::Markdown,
            "mdx" => Self::Mdx,
            "rst" => Self::Rst,
            "adoc" | "asciidoc" => Self::AsciiDoc,
            "html" | "htm" => Self::Html,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "pdf" => Self::Pdf,
            "docx" => Self::Docx,
            "pptx" => Self::Pptx,
            "xlsx" => Self::Xlsx,
            "xlsm" => Self::Xlsm,
            "xls" => Self::Xls,
            "doc" => Self::Doc,
            "ppt" => Self::Ppt,
            "json" => Self::Json,
            "yaml" | "yml" => Self::Yaml,
            _ if has(SETTINGS_EXTENSIONS, extension) || has(CODE_EXTENSIONS, extension) => {
                Self::Code
            }
            _ if has(CODE_NAMES, &name) || name.starts_with("dockerfile.") => Self::Code,
            _ if has(TEXT_NAMES, &name) => Self::Text,
            _ => Self::Other,
        }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Text | Self::Code => "text/plain",
            Self::Markdown => "text/markdown",
            Self::Mdx => "text/mdx",
            Self::Rst => "text/x-rst",
            Self::AsciiDoc => "text/asciidoc",
            Self::Html => "text/html",
            Self::Json => "application/json",
            Self::Yaml => "application/yaml",
            Self::Csv => "text/csv",
            Self::Tsv => "text/tab-separated-values",
            Self::Pdf => "application/pdf",
            Self::Docx => "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
            Self::Pptx => {
                "application/vnd.openxmlformats-officedocument.presentationml.presentation"
            }
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Self::Xlsm => "application/vnd.ms-excel.sheet.macroEnabled.12",
            Self::Xls => "application/vnd.ms-excel",
            Self::Doc => "application/msword",
            Self::Ppt => "application/vnd.ms-powerpoint",
            Self::Secrets | Self::Other => "application/octet-stream",
        }
    }
}

/// Settings and exported tables hold secrets. A page or a program is only about them.
fn holds_secrets(path: &Path, extension: &str) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let words = stem
        .split(|c: char| !c.is_ascii_alphabetic())
        .flat_map(parts);
    let words: Vec<_> = words.map(str::to_ascii_lowercase).collect();
    let joined = words.concat();
    let ends_in = |list: &str| list.split(' ').any(|word| joined.ends_with(word));
    if has("csv tsv xlsm xlsx", extension) {
        return ends_in("accesskeys credentials passwords secrets") || stem.ends_with("密码");
    }
    let is_secret = |word: &str| has(SECRET_WORDS, &word.to_ascii_lowercase());
    let mut folders = path
        .parent()
        .into_iter()
        .flatten()
        .filter_map(|name| name.to_str());
    (has(SETTINGS_EXTENSIONS, extension) || has("json yaml yml", extension))
        && (words.iter().any(|word| is_secret(word))
            || ends_in("password passwords")
            || folders.any(is_secret))
}

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
