//! Reads documents, each in a process of its own if its parser needs one.
//!
//! On an odd file a parser may loop, fill the memory or overflow its stack. In the server's
//! process none of those can be caught, and one tenant's file would stop every tenant's searches.
//! The parser's process is confined to its stdin and stdout.

use std::io::{BufWriter, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;

use toolward_documents::{Document, Format, needs_own_process};

const MEMORY_BYTES: u64 = 2 << 30;
/// A small file may unpack to any amount of text.
const MAX_OUTPUT_BYTES: u64 = 128 << 20;

pub struct Extractor {
    /// `toolward-kb`, whose hidden command `extract` calls [`Extractor::work`].
    pub program: PathBuf,
    /// The processor time that one file may take.
    pub seconds: u32,
}

impl Extractor {
    /// The inner error is the file's fault. The outer error is not, so another try may succeed.
    pub(crate) fn parse(&self, format: Format, bytes: Vec<u8>) -> Result<Result<Document, String>> {
        match needs_own_process(format, &bytes) {
            true => self.run(format, &bytes),
            false => Ok(Document::parse(format, bytes)),
        }
    }

    fn run(&self, format: Format, bytes: &[u8]) -> Result<Result<Document, String>> {
        let mut child = Command::new(&self.program)
            .args(["extract", &serde_json::to_string(&format)?])
            .arg(self.seconds.to_string())
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .context("its parser can't be started")?;
        // The child reads all its input before it writes. If it dies meanwhile, its exit status
        // says so.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(bytes));
        let mut output = Vec::new();
        let stdout = child.stdout.take();
        let read = stdout.map(|stdout| stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output));
        let status = child.wait()?;
        read.transpose()?;

        let signal = status.signal().and_then(|n| Signal::try_from(n).ok());
        let cause = match signal {
            _ if output.len() as u64 == MAX_OUTPUT_BYTES => {
                format!("it has over {} MiB of text", MAX_OUTPUT_BYTES >> 20)
            }
            None if status.success() => return Ok(serde_json::from_slice(&output)?),
            Some(Signal::SIGXCPU) => format!(
                "parsing it takes over {} s: raise --parse-seconds, then save it again",
                self.seconds
            ),
            Some(Signal::SIGABRT | Signal::SIGSEGV) => format!(
                "its parser crashed, or needs over {} GiB of memory",
                MEMORY_BYTES >> 30
            ),
            _ => bail!("its parser was stopped, with {status}"),
        };
        Ok(Err(cause))
    }

    /// The child's side of `run`: reads a file's bytes from stdin, and writes the document to stdout.
    pub fn work(format: &str, seconds: u32) -> Result<()> {
        let seconds = u64::from(seconds);
        for (resource, soft, hard) in [
            (Resource::RLIMIT_CORE, 0, 0),
            (Resource::RLIMIT_CPU, seconds, seconds + 1),
            (Resource::RLIMIT_DATA, MEMORY_BYTES, MEMORY_BYTES),
        ] {
            // `setrlimit` fails where a lower limit is already in force.
            let _ = setrlimit(resource, soft, hard);
        }
        // A flaw in a parser then gives a file's author no other file and no network.
        toolward_sandbox::confine_self().map_err(anyhow::Error::msg)?;
        let format: Format = serde_json::from_str(format)?;
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes)?;
        let document = Document::parse(format, bytes);
        let mut stdout = BufWriter::new(std::io::stdout().lock());
        serde_json::to_writer(&mut stdout, &document)?;
        Ok(stdout.flush()?)
    }
}
