//! The `toolward-kb` command.

mod commands;
mod embeddings;
mod listener;
mod mcp;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

/// A folder of documents, searchable over MCP
#[derive(Parser)]
#[command(name = "toolward-kb", version)]
enum Command {
    /// Serve a folder over MCP, following its changes
    Serve(commands::serve::Options),
    /// Fetch the models and embed a folder, to search it by meaning
    Index(commands::index::Options),
    /// Search a folder from the command line, as askWithRag does
    Search(commands::search::Options),
    /// Move every caller's notes from one store to another
    MoveNotes(commands::move_notes::Options),
    /// Serve an embedding model at /v1/embeddings, as OpenAI does, for the gateway's tool search
    Embeddings(commands::embeddings::Options),
    /// What the other commands start for each file that needs a parser
    #[command(hide = true)]
    Extract { format: String, seconds: u32 },
}

fn main() -> ExitCode {
    let command = Command::parse();
    let filter = EnvFilter::try_from_env("TOOLWARD_KB_LOG")
        .unwrap_or_else(|_| "error,toolward_kb=info,pdf_oxide=off".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .without_time()
        .init();
    let outcome = match command {
        Command::Serve(options) => commands::serve::run(options),
        Command::Index(options) => commands::index::run(options),
        Command::Search(options) => commands::search::run(options),
        Command::MoveNotes(options) => commands::move_notes::run(options),
        Command::Embeddings(options) => commands::embeddings::run(options),
        Command::Extract { format, seconds } => toolward_kb::Extractor::work(&format, seconds),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
