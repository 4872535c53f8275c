use std::io::Write;

use anyhow::Result;
use indicatif::ProgressBar;
use toolward_kb::models::{Choice, Prefixes};
use toolward_kb::{Library, Progress};

use super::hub::HubOptions;
use super::{EMBEDDER, LibraryOptions, STORE_HELP, bar};

const RERANKER: &str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1";

#[derive(clap::Args)]
#[command(after_help = format!("Set HF_TOKEN for a model that needs a sign-in.\n{STORE_HELP}"))]
pub struct Options {
    #[command(flatten)]
    library: LibraryOptions,
    /// The embedding model: a name on the hub, or a folder [default: as last time, or a multilingual one]
    #[arg(long, value_name = "MODEL")]
    embedder: Option<String>,
    /// What the embedding model needs before a question [default: as last time, or the model's own]
    #[arg(long, value_name = "TEXT")]
    query_prefix: Option<String>,
    /// What it needs before a passage, in the same way
    #[arg(long, value_name = "TEXT")]
    passage_prefix: Option<String>,
    /// The reranking model: a name on the hub, a folder, or `none`
    #[arg(long, value_name = "MODEL")]
    reranker: Option<String>,
    #[command(flatten)]
    hub: HubOptions,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> Result<()> {
    let library = options.library.open()?;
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
    let hub = options.hub.open()?;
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
    let embedder = hub.embedder(options.embedder.as_deref().unwrap_or(embedder))?;
    let given = Prefixes {
        query: options.query_prefix.clone(),
        passage: options.passage_prefix.clone(),
    };
    let same = saved
        .as_ref()
        .filter(|saved| saved.embedder.origin == embedder.origin);
    Ok(Choice {
        prefixes: given.or(same.map(|saved| saved.prefixes.clone()).unwrap_or_default()),
        embedder,
        reranker: (reranker != "none")
            .then(|| hub.reranker(reranker))
            .transpose()?,
    })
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
