//! A file for each subcommand.

pub mod embeddings;
mod hub;
pub mod index;
pub mod move_notes;
pub mod search;
pub mod serve;

use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use toolward_kb::{Extractor, Library, Store};

const STORE_HELP: &str =
    "Set MILVUS_TOKEN to USER:PASSWORD, or to an API key, for a Milvus that needs a sign-in.";
const EMBEDDER: &str = "ibm-granite/granite-embedding-107m-multilingual";

#[derive(clap::Args)]
struct Folders {
    /// The documents. Nothing is ever written here
    dir: PathBuf,
    /// Where the index and the memories are kept [default: in the user's data folder]
    #[arg(long, env = "TOOLWARD_KB_STATE", value_name = "DIR")]
    state: Option<PathBuf>,
    /// The processor time that parsing one file may take
    #[arg(
        long,
        env = "TOOLWARD_KB_PARSE_SECONDS",
        value_name = "N",
        default_value_t = 60
    )]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    parse_seconds: u32,
}

#[derive(clap::Args)]
struct LibraryOptions {
    #[command(flatten)]
    folders: Folders,
    /// Where vectors and notes are kept: `embedded`, in the state folder, or milvus://HOST:PORT
    #[arg(
        long,
        env = "TOOLWARD_KB_STORE",
        value_name = "STORE",
        default_value = "embedded"
    )]
    store: String,
}

impl Folders {
    fn open(&self, store: &str) -> anyhow::Result<Library> {
        let extractor = Extractor {
            program: std::env::current_exe()?,
            seconds: self.parse_seconds,
        };
        Library::open(
            &self.dir,
            self.state.as_deref(),
            open_store(store)?,
            extractor,
        )
    }
}

impl LibraryOptions {
    fn open(&self) -> anyhow::Result<Library> {
        let library = self.folders.open(&self.store)?;
        if library.has_notes_to_move()? {
            tracing::warn!(
                "the state folder has notes that aren't in Milvus, so no caller finds them: `toolward-kb move-notes` moves them"
            );
        }
        Ok(library)
    }
}

fn open_store(address: &str) -> anyhow::Result<Store> {
    let token = std::env::var("MILVUS_TOKEN").ok();
    Store::new(address, token.as_deref().filter(|token| !token.is_empty()))
}

fn run_server(server: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    toolward_outbound::Proxies::from_env()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(server);
    // Indexing or a download that is under way is safe to abandon, and could take long to finish.
    runtime.shutdown_background();
    outcome
}

fn bar(label: String, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::no_length()
        .with_style(style)
        .with_message(label)
        .with_finish(ProgressFinish::AndClear)
}
