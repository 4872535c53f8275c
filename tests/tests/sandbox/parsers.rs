//! The knowledge base's file parsers have nothing but their stdin and stdout.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Command, Stdio};
use std::thread;

use rustix::process::{Pid, test_kill_process};
use toolward_tests::{Folder, binary, eventually};

use crate::{assert_has, page_server};

#[test]
fn the_parsers_process_is_confined_before_it_reads_its_file() {
    let mut parser = Command::new(binary("toolward-kb"))
        .args(["extract", r#""Html""#, "60"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let pid = parser.id().to_string();
    let status = |process: &str, name: &str| {
        let text = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(name));
        u64::from_str_radix(value.unwrap().trim(), 16).unwrap()
    };
    eventually("the parser has a seccomp filter of its own", || {
        status(&pid, "Seccomp_filters:") > status("self", "Seccomp_filters:")
    });
    assert_eq!(status(&pid, "NoNewPrivs:"), 1);
    assert_eq!(status(&pid, "CapPrm:"), 0);

    let page = b"<p>Returns are free.</p>";
    parser.stdin.take().unwrap().write_all(page).unwrap();
    let pages = parser.wait_with_output().unwrap().stdout;
    assert_has(&String::from_utf8_lossy(&pages), "Returns are free.");
}

#[test]
fn a_thread_under_the_parsers_confinement_has_no_file_no_socket_and_no_other_process() {
    let (folder, page) = (Folder::default(), page_server());
    folder.write("document", "another tenant's");
    let _service = UnixListener::bind(folder.path("socket")).unwrap();
    let mut other = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let other_pid = Pid::from_child(&other);
    let try_all = || {
        let outcomes = [
            File::open(folder.path("document")).map(drop),
            File::create(folder.path("new")).map(drop),
            fs::read_dir(folder.path("")).map(drop),
            TcpStream::connect(page.address).map(drop),
            UnixStream::connect(folder.path("socket")).map(drop),
            test_kill_process(other_pid).map_err(Into::into),
        ];
        outcomes.map(|outcome| outcome.map_err(|error| error.kind()))
    };
    let confined = || toolward_sandbox::confine_self().map(|()| try_all());

    let outcomes = thread::scope(|scope| scope.spawn(confined).join().unwrap());
    assert_eq!(outcomes, Ok([Err(ErrorKind::PermissionDenied); 6]));
    assert_eq!(try_all(), [Ok(()); 6]);
    other.wait().unwrap();
}
