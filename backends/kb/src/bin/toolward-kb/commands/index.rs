use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use toolward_kb::models::{Choice, Hub};
use toolward_kb::{Library, Progress};

use super::Folders;

const EMBEDDER: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
const RERANKER: &str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1";

#[derive(clap::Args)]
#[command(after_help = "Set HF_TOKEN for a model that needs a sign-in.")]
pub struct Options {
    #[command(flatten)]
    folders: Folders,
    /// The embedding model: a name on the hub, or a folder [default: as last time, or a multilingual one]
    #[arg(long, value_name = "MODEL")]
    embedder: Option<String>,
    /// The reranking model, in the same way, or `none`
    #[arg(long, value_name = "MODEL")]
    reranker: Option<String>,
    /// Where downloaded models are kept [default: in the user's cache folder]
    #[arg(long, env = "TOOLWARD_KB_MODELS", value_name = "DIR")]
    models: Option<PathBuf>,
    /// The Hugging Face hub, or a mirror of it
    #[arg(
        long,
        env = "HF_ENDPOINT",
        value_name = "URL",
        default_value = "https://huggingface.co"
    )]
    hub: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> Result<()> {
    let library = options.folders.open()?;
    library.refresh(&Steps::new("Reading files"))?;
    let choice = fetch(&options, &library)?;
    library.attach(choice.load()?)?;
    // The choice of models is saved first: if embedding is cut short, `serve` finishes it.
    choice.save(&library)?;
    let embedded = library.embed(&Steps::new("Embedding chunks"))?;

    let stats = library.operator_view().stats();
    let mut out = std::io::stdout();
    if options.json {
        let state = library.state().to_string_lossy();
        writeln!(
            out,
            "{:#}",
            serde_json::json!({ "embeddedFiles": embedded, "state": state, "stats": stats })
        )?;
    } else {
        writeln!(
            out,
            "Documents: {}, embedded now: {embedded}, with problems: {}. Chunks: {}.",
            stats.documents, stats.problems, stats.chunks
        )?;
        writeln!(out, "The index is in {}.", library.state().display())?;
    }
    Ok(())
}

fn fetch(options: &Options, library: &Library) -> Result<Choice> {
    let cache = options
        .models
        .clone()
        .or_else(|| Some(dirs::cache_dir()?.join("toolward-kb")));
    let token = std::env::var("HF_TOKEN")
        .ok()
        .filter(|token| !token.is_empty());
    let hub = Hub {
        url: &options.hub,
        token: token.as_deref(),
        cache: &cache.context("there is no home folder: pass --models")?,
        observe: show_download,
    };
    let saved = Choice::saved(library)?;
    let (embedder, reranker) = match &saved {
        Some(saved) => (
            saved.embedder.origin.as_str(),
            saved
                .reranker
                .as_ref()
                .map_or("none", |source| &source.origin),
        ),
        None => (EMBEDDER, RERANKER),
    };
    let reranker = options.reranker.as_deref().unwrap_or(reranker);
    Ok(Choice {
        embedder: hub.embedder(options.embedder.as_deref().unwrap_or(embedder))?,
        reranker: (reranker != "none")
            .then(|| hub.reranker(reranker))
            .transpose()?,
    })
}

fn show_download(label: String, bytes: Option<u64>, body: Box<dyn Read>) -> Box<dyn Read> {
    let bar = bar(label, "{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
    bar.set_length(bytes.unwrap_or_default());
    Box::new(bar.wrap_read(body))
}

struct Steps(ProgressBar);

impl Steps {
    fn new(label: &str) -> Self {
        Self(bar(label.to_owned(), "{msg} {wide_bar} {pos}/{len} {eta}"))
    }
}

impl Progress for Steps {
    fn begin(&self, steps: usize) {
        self.0.set_length(steps as u64);
    }

    fn step(&self) {
        self.0.inc(1);
    }
}

fn bar(label: String, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::no_length()
        .with_style(style)
        .with_message(label)
        .with_finish(ProgressFinish::AndClear)
}
