use std::io::Write;

use anyhow::{Result, ensure};

use super::{Folders, STORE_HELP, open_store};

#[derive(clap::Args)]
#[command(after_help = STORE_HELP)]
pub struct Options {
    #[command(flatten)]
    folders: Folders,
    /// The store that has the notes: `embedded`, in the state folder, or milvus://HOST:PORT
    #[arg(long, value_name = "STORE", default_value = "embedded")]
    from: String,
    /// The store that gets them
    #[arg(long, value_name = "STORE")]
    to: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> Result<()> {
    if let Some(state) = options
        .folders
        .state
        .as_ref()
        .filter(|_| options.from == "embedded")
    {
        ensure!(
            state.is_dir(),
            "there is no state folder {}",
            state.display()
        );
    }
    let source = open_store(&options.from)?;
    let library = options.folders.open(&options.to)?;
    if let Err(error) = library.attach_chosen() {
        tracing::warn!("the notes get their vectors when they are recalled: {error:#}");
    }
    let moved = library.take_notes(&source)?;
    let text = match options.json {
        true => serde_json::to_string_pretty(&moved)?,
        false => format!(
            "Notes moved: {}. The state folder is {}.",
            moved.notes,
            library.state().display()
        ),
    };
    writeln!(std::io::stdout(), "{text}")?;
    ensure!(
        moved.damaged == 0,
        "notes that can't be read, and stay where they are: {}",
        moved.damaged
    );
    Ok(())
}
