//! What a child prints beside its frames: the log of it, and the line that says why the child ended.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::Timestamp;
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use regex::Regex;
use tokio::time::Instant;

use super::mask::Mask;
use crate::net::Line;
use crate::text::{printable, scrub_within};

const LINES_PER_SECOND: u32 = 100;
const LONGEST_QUOTE: usize = 400;
const MAX_LOCK_LINES: usize = 512;

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*m"));
/// What runtimes print after an error's message.
static TRAILER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^[\s\W]*$ | ^\s+at\s | ^Node\.js\sv | ^Require\sstack: | ^-\s/ | ^note:\srun\swith
        | ^npm\s(notice|warn) | ^npm\s(error|ERR!)\s*($|A\scomplete\slog|code\s|errno\s|syscall\s)
        | ^\s*For\s(further|more)\sinformation | ^(See|Run|Try)\s.*-help | ^exit\sstatus\s\d+$
        | ^\[signal\s | ^\s*hint:\s",
    )
});
/// Go's stack traces have lines that aren't indented, and the process ends with them.
static GO_TRACE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^goroutine \d+ \["));
/// pydantic follows this with a line for each field, and an indented one for its fault.
static FIELD_ERRORS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d validation errors? for "));
static LOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?xi) (^|[^a-z-])f?lock(ed|file|ing|error)?([^a-z]|$) | already | in\suse | addrinuse | busy
        | eexist | file\s?exists | another\s | temporarily\sunavailable",
    )
});

/// How a child ended by itself. For the operator only.
#[derive(Clone)]
pub(crate) struct Exit {
    pub(crate) at: Timestamp,
    /// The exit status and the last error line, safe to show.
    pub(crate) cause: String,
    /// Whether the child ended as a server does that finds its lock file, port or database taken.
    pub(super) found_lock: bool,
}

/// Digests of the lines in which a child may have spoken of a lock, without their times and ids.
pub(super) type LockLines = Arc<Mutex<HashSet<u64>>>;

/// One of a child's streams. It is logged at a rate that can't drown the gateway's own log.
pub(super) struct Output {
    upstream: Arc<str>,
    stream: &'static str,
    secrets: Arc<Mask>,
    second: Instant,
    lines: u32,
    /// Not masked yet.
    last_error: String,
    last_is_trailer: bool,
    /// Whether a stack trace has begun, whose further lines are all indented.
    is_in_trace: bool,
    is_in_go_trace: bool,
    lock_lines: LockLines,
}

impl Output {
    pub(super) fn new(
        upstream: Arc<str>,
        stream: &'static str,
        secrets: Arc<Mask>,
        lock_lines: LockLines,
    ) -> Self {
        Self {
            upstream,
            stream,
            secrets,
            second: Instant::now(),
            lines: 0,
            last_error: String::new(),
            last_is_trailer: true,
            is_in_trace: false,
            is_in_go_trace: false,
            lock_lines,
        }
    }

    pub(super) fn take(&mut self, line: Line) {
        match line {
            Line::Whole(line) => self.line(&String::from_utf8_lossy(&line)),
            Line::TooLong { head, .. } => self.line(&(head + "…")),
            Line::Endless => self.line("(a line with no end)"),
        }
    }

    pub(super) fn line(&mut self, text: &str) {
        self.remember(&COLOUR.replace_all(text, ""));
        if self.second.elapsed() >= Duration::from_secs(1) {
            (self.second, self.lines) = (Instant::now(), 0);
        }
        self.lines = self.lines.saturating_add(1);
        let (upstream, stream) = (&*self.upstream, self.stream);
        if self.lines == LINES_PER_SECOND + 1 {
            tracing::warn!(
                upstream,
                stream,
                "the child is flooding the log, so lines are left out"
            );
        }
        if self.lines <= LINES_PER_SECOND && !text.is_empty() {
            tracing::info!(upstream, stream, "{}", self.secrets.text(text));
        }
    }

    fn remember(&mut self, line: &str) {
        // Long enough that a secret which begins within the quote is masked whole.
        let line = &line[..line.floor_char_boundary(super::child::LOG_LINE)];
        if self.lock_lines.lock().len() < MAX_LOCK_LINES && speaks_of_lock(line) {
            let mut digest = DefaultHasher::new();
            let words = line.split(|c: char| !c.is_alphanumeric());
            let words = words.filter(|word| !word.is_empty() && !word.contains(char::is_numeric));
            words.for_each(|word| word.hash(&mut digest));
            self.lock_lines.lock().insert(digest.finish());
        }
        let is_indented = line.starts_with(char::is_whitespace);
        self.is_in_trace = is_indented && (self.is_in_trace || line.trim().starts_with("at "));
        // npm follows its message with advice, under the same prefix.
        let is_npms = |line: &str| line.starts_with("npm error") || line.starts_with("npm ERR!");
        let is_advice = !self.last_is_trailer && is_npms(line) && is_npms(&self.last_error);
        let is_go_frame = is_indented || line.ends_with(')') || line.starts_with("created by ");
        self.is_in_go_trace = GO_TRACE.is_match(line) || (self.is_in_go_trace && is_go_frame);
        let is_trailer =
            self.is_in_trace || self.is_in_go_trace || is_advice || TRAILER.is_match(line);
        let may_continue = !is_trailer && (is_indented || !line.contains(' '));
        if may_continue && FIELD_ERRORS.is_match(&self.last_error) {
            // The brackets quote the input, which may be a secret.
            let (words, _) = line.split_once(" [type=").unwrap_or((line, ""));
            if self.last_error.len() < LONGEST_QUOTE {
                self.last_error
                    .extend([if is_indented { ": " } else { "; " }, words.trim()]);
            }
        } else if !line.trim().is_empty() && (!is_trailer || self.last_is_trailer) {
            line.trim().clone_into(&mut self.last_error);
            self.last_is_trailer = is_trailer;
        }
    }

    /// The last error line, safe to show.
    pub(super) fn quote(&self) -> Option<String> {
        let masked = self.secrets.text(&self.last_error);
        (!masked.is_empty()).then(|| printable(&scrub_within(&masked, LONGEST_QUOTE)))
    }
}

impl Exit {
    /// `status` is `None` if the child closed its stdout and went on running.
    pub(super) fn new(
        status: Option<ExitStatus>,
        stderr: &Output,
        stdout: &Output,
        blames_lock: bool,
    ) -> Self {
        let code = status.and_then(|status| status.code());
        let how = match (code, status.and_then(|status| status.signal())) {
            (Some(code), _) => format!("the child ended with exit status {code}"),
            (_, Some(number)) => {
                let name = Signal::try_from(number).map_or("unknown", Signal::as_str);
                format!("the child was killed by signal {number} ({name})")
            }
            _ => "the child closed its stdout".to_owned(),
        };
        let said = stderr.quote().or_else(|| stdout.quote());
        // `flock -n` fails without a word.
        let failed_silently = said.is_none() && code.is_some_and(|code| code != 0);
        Self {
            at: Timestamp::now(),
            found_lock: blames_lock || failed_silently,
            cause: said.map_or_else(|| how.clone(), |said| format!("{how}: {said}")),
        }
    }
}

pub(super) fn speaks_of_lock(text: &str) -> bool {
    LOCK.is_match(text)
}

#[expect(clippy::expect_used, reason = "the patterns are constants")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}
