//! A counterpart's process, spoken to in lines.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};

use crate::{Folder, WAIT_TIMEOUT, without_own_proxies};

/// Killed when dropped. If the test is failing, its stderr is printed.
pub struct Program {
    process: Child,
    lines: Receiver<String>,
    name: String,
    output: Folder,
}

impl Program {
    pub fn start(command: &mut Command) -> Self {
        let output = Folder::default();
        let mut process = without_own_proxies(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(output.path("stderr")).expect("the file for stderr is made"))
            .spawn()
            .expect("the counterpart starts");
        let stdout = BufReader::new(process.stdout.take().expect("stdout is piped"));
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            let mut lines = stdout.lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send(line))
        });
        Self {
            process,
            lines,
            name: format!("{:?}", command.get_args().collect::<Vec<_>>()),
            output,
        }
    }

    pub fn write_line(&mut self, line: &str) {
        let stdin = self.process.stdin.as_mut().expect("stdin is piped");
        writeln!(stdin, "{line}").expect("the counterpart still runs");
    }

    pub fn close_stdin(&mut self) {
        self.process.stdin = None;
    }

    /// The next line, or `None` once it has ended. `awaited` says what for, should none come.
    #[track_caller]
    pub fn next_line(&self, awaited: &str) -> Option<String> {
        // Interpreters start slowly on a loaded machine.
        match self.lines.recv_timeout(2 * WAIT_TIMEOUT) {
            Ok(line) => Some(line),
            Err(RecvTimeoutError::Disconnected) => None,
            Err(RecvTimeoutError::Timeout) => panic!("gave up waiting for {awaited}"),
        }
    }

    #[track_caller]
    pub fn read_line(&self, awaited: &str) -> String {
        let Some(line) = self.next_line(awaited) else {
            panic!("the counterpart ended before {awaited}")
        };
        line
    }

    /// What it has written to stderr so far.
    pub fn stderr(&self) -> String {
        self.output.read("stderr")
    }

    /// All that it prints from here to its end.
    #[track_caller]
    pub fn read_to_end(&self) -> String {
        let mut text = String::new();
        while let Some(line) = self.next_line("the counterpart's end") {
            text += &line;
            text.push('\n');
        }
        text
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            let stderr = self.output.read("stderr");
            eprintln!("---- stderr of {} ----\n{stderr}", self.name);
        }
    }
}
