//! The command line: a file for each subcommand.

mod account;
mod admin_api;
mod approvals;
mod audit;
mod borrow;
mod caller;
mod check;
mod children;
mod completions;
mod connect;
mod credentials;
mod explain;
mod import;
mod init;
mod key;
mod learn;
mod login;
mod logout;
mod oauth;
mod online;
mod output;
mod pin;
mod recorded;
mod replay;
mod running;
mod search;
mod secret;
mod selection;
mod serve;
mod stdio;
mod tools;
mod usage;
mod web_client;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand, ValueEnum};
use miette::MietteHandlerOpts;

/// An error ends the program with status 1; clap ends it with 2.
type Outcome = miette::Result<ExitCode>;

/// A security gateway for MCP.
#[derive(Parser)]
#[command(name = "toolward", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
struct Global {
    /// The config file
    #[arg(
        short,
        long,
        global = true,
        value_name = "FILE",
        default_value = "toolward.yaml"
    )]
    config: PathBuf,
    /// Print data as JSON
    #[arg(long, global = true)]
    json: bool,
    /// How log lines are written to standard error
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Write a config, a policy and the first keys
    Init(init::Args),
    /// Add the servers in an MCP client's file to the config and the policy
    Import(import::Args),
    /// Run the gateway
    Serve(serve::Args),
    /// Run the gateway on stdin and stdout, for a desktop client
    Stdio(stdio::Args),
    /// List what the upstreams offer, or what one caller sees
    Tools(tools::Args),
    /// Load the config and the policy as the gateway would, and run the policy's tests
    Check(check::Args),
    /// Make, rotate, list and revoke API keys
    Key(key::Args),
    /// Rotate the gateway's own secret, list the secrets, or start afresh after losing one
    Secret(secret::Args),
    /// Show how the upstreams' definitions differ from those reviewed, and accept them
    Pin(pin::Args),
    /// Show what the policy says to a request, and which rules bear on it
    Explain(explain::Args),
    /// Show which recorded calls another policy would decide otherwise
    Replay(replay::Args),
    /// Print the smallest policy that allows the recorded traffic
    Learn(learn::Args),
    /// Sign in with single sign-on, for the commands that use the admin API
    Login(login::Args),
    /// Revoke and delete the tokens that `login` got
    Logout(admin_api::Args),
    /// List, approve and deny the calls that wait for a person
    Approvals(approvals::Args),
    /// Block and unblock callers, and list those who are blocked
    Caller(caller::Args),
    /// List users' own accounts at upstreams, and disconnect them
    Account(account::Args),
    /// Search the audit log, and check its chain
    Audit(audit::Args),
    /// Sum up calls, errors, time and estimated tokens by person, team, tool or client
    Usage(usage::Args),
    /// Print the script that completes these commands in a shell
    Completions(completions::Args),
    /// Started by the gateway, to stop its children if it is killed
    #[command(hide = true)]
    Reaper,
}

/// Runs the command that the process was started with.
pub fn run() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    crate::telemetry::init_logs(global.log_format == LogFormat::Json);
    // A wrapped path or message can't be copied or searched for.
    miette::set_hook(Box::new(|_| {
        Box::new(MietteHandlerOpts::new().wrap_lines(false).build())
    }))
    .ok();

    let outcome = match command {
        Command::Serve(_)
        | Command::Stdio(_)
        | Command::Tools(_)
        | Command::Check(_)
        | Command::Pin(_)
            if let Err(error) = toolward_outbound::Proxies::from_env() =>
        {
            Err(miette::Report::from_err(error))
        }
        Command::Init(args) => init::run(args, &global),
        Command::Import(args) => import::run(args, &global),
        Command::Serve(args) => serve::run(args, &global),
        Command::Stdio(args) => stdio::run(args, &global),
        Command::Tools(args) => tools::run(args, &global),
        Command::Reaper => Ok(crate::upstream::reaper::run()),
        Command::Check(args) => check::run(args, &global),
        Command::Key(args) => key::run(args, &global),
        Command::Secret(args) => secret::run(args, &global),
        Command::Pin(args) => pin::run(args, &global),
        Command::Explain(args) => explain::run(args, &global),
        Command::Replay(args) => replay::run(args, &global),
        Command::Learn(args) => learn::run(args, &global),
        Command::Login(args) => login::run(args, &global),
        Command::Logout(args) => logout::run(args, &global),
        Command::Approvals(args) => approvals::run(args, &global),
        Command::Caller(args) => caller::run(args, &global),
        Command::Account(args) => account::run(args, &global),
        Command::Completions(args) => completions::run(args),
        Command::Audit(args) => audit::run(args, &global),
        Command::Usage(args) => usage::run(args, &global),
    };
    outcome.unwrap_or_else(|error| {
        match global.log_format {
            LogFormat::Text => drop(writeln!(std::io::stderr(), "{error:?}")),
            LogFormat::Json => tracing::error!("{}", crate::config::describe(&error)),
        }
        ExitCode::FAILURE
    })
}
