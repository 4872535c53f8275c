use std::io::Write;

use anyhow::Result;
use toolward_kb::{Method, Search};

use super::LibraryOptions;
use crate::mcp::arguments::Text;
use crate::mcp::replies::Reply;

#[derive(clap::Args)]
#[command(after_help = super::STORE_HELP)]
pub struct Options {
    #[command(flatten)]
    library: LibraryOptions,
    /// What to look for, in every knowledge base, restricted or not
    #[arg(value_parser = |text: &str| Text::try_from(text.to_owned()))]
    query: Text,
    /// How many passages to print
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=10))]
    top_k: u8,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> Result<()> {
    let library = options.library.open()?;
    library.refresh(&())?;
    library.attach_chosen()?;
    let search = Search {
        question: &options.query,
        method: Method::Hybrid,
        limit: options.top_k.into(),
        min_score: 0.0,
    };
    let found = library.operator_view().search(&search)?;
    let text = if options.json {
        serde_json::to_string_pretty(&found)?
    } else {
        found.brief()
    };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}
