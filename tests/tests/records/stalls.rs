//! The audit log's disk hangs, or the reader of stdout stops.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use toolward_tests::{ELICIT, Gateway, MODERN, Ran, Upstream, eventually, json, question};

use crate::{at_once, records, setup, shop};

/// The deadline is 2 s, and test machines are loaded.
const GENEROUS: Duration = Duration::from_secs(8);

fn make_fifo(path: &Path) {
    Ran::from(Command::new("mkfifo").arg(path)).ok();
}

/// Linux opens a FIFO for both at once, with no wait for the other end.
fn open_fifo(path: &Path) -> File {
    File::options().read(true).write(true).open(path).unwrap()
}

fn search(gateway: &Gateway) -> toolward_tests::Reply {
    let arguments = json!({ "pad": "x ".repeat(600) });
    gateway.modern("alice").call("search", arguments)
}

/// Every record needs a new file. The writer then opens the chain's lock, which has become a FIFO
/// with no reader, and hangs there.
fn with_a_hung_disk(shop: &Upstream, write_ahead: bool) -> Gateway {
    let gateway = setup(shop, "")
        .set("threads", 1)
        .set(
            "audit",
            json!({ "rotate": "1KiB", "write_ahead": write_ahead }),
        )
        .start();
    search(&gateway).result();
    let lock = gateway.folder.path("state/audit/.chain-0.lock");
    fs::remove_file(&lock).unwrap();
    make_fifo(&lock);
    gateway
}

/// Gives the pipe too, which nobody has read. The call that found it full has been refused.
fn with_stdout_full(shop: &Upstream) -> (Gateway, File) {
    let folder = setup(shop, "")
        .set("threads", 1)
        .set("audit.stdout", true)
        .write()
        .through(&["sh", "-c", r#"exec "$@" > pipe"#, "sh"]);
    make_fifo(&folder.path("pipe"));
    let pipe = open_fifo(&folder.path("pipe"));
    let gateway = Gateway::start(folder, &["serve"]);
    assert!((0..2000).any(|_| !search(&gateway).succeeded()));
    (gateway, pipe)
}

#[track_caller]
fn assert_refuses_and_says_why(gateway: &Gateway, shop: &Upstream) {
    let (forwarded, began) = (shop.calls().len(), Instant::now());
    let first = at_once(8, || search(gateway));
    // If each of these waited for a deadline of its own, they would take 30 s.
    let later = (0..20).map(|_| search(gateway));
    for refused in first.into_iter().chain(later) {
        assert_eq!(refused.category(), "DEPENDENCY_UNAVAILABLE");
    }
    assert!(began.elapsed() < GENEROUS, "{:?}", began.elapsed());
    assert_eq!(shop.calls().len(), forwarded);

    let status = |path| gateway.admin("GET", path).send().status;
    assert_eq!(["/readyz", "/healthz"].map(status), [503, 200]);
    assert!(gateway.metric("toolward_audit_failures_total", &[]) > 0.0);
    let stats = gateway.admin("GET", "/api/mcp/stats").send().json();
    assert_eq!(stats["auditWritable"], false);
    gateway.wait_for_log("the disk hangs, or stdout's reader has stopped");
}

#[test]
fn while_the_disk_hangs_calls_are_refused_in_time_and_then_service_resumes() {
    for write_ahead in [true, false] {
        let (shop, _) = shop();
        let gateway = with_a_hung_disk(&shop, write_ahead);
        assert_refuses_and_says_why(&gateway, &shop);

        let _reader = open_fifo(&gateway.folder.path("state/audit/.chain-0.lock"));
        eventually("the log resumes with no request to prompt it", || {
            records(&gateway, "event", "audit_resumed").len() == 1
        });
        search(&gateway).result();
        assert_eq!(records(&gateway, "method", "tools/call").len(), 30);
        gateway.folder.run(&["audit", "verify"]).ok();
    }
}

#[test]
fn while_nobody_reads_stdout_calls_are_refused_in_time_and_then_service_resumes() {
    let (shop, _) = shop();
    let (gateway, mut pipe) = with_stdout_full(&shop);
    assert_refuses_and_says_why(&gateway, &shop);

    std::thread::spawn(move || while pipe.read(&mut [0; 4096]).is_ok() {});
    gateway.wait_for_log("the audit log is being written again");
    search(&gateway).result();
    assert_eq!(gateway.admin("GET", "/readyz").send().status, 200);
}

#[test]
fn sigterm_ends_a_gateway_whose_log_hangs() {
    let (shop, _) = shop();
    let hung = with_a_hung_disk(&shop, true);
    assert!(!search(&hung).succeeded());
    let (full, _pipe) = with_stdout_full(&shop);
    for gateway in [hung, full] {
        assert!(gateway.stop().success());
        assert!(gateway.log().contains("the records that wait are lost"));
    }
}

#[test]
fn while_nobody_reads_stderr_calls_and_health_checks_are_answered() {
    let (shop, _) = shop();
    shop.on_tool("broken", |call| call.hang_up());
    let folder = (setup(&shop, "").set("threads", 1).write()).through(&[
        "sh",
        "-c",
        r#"exec "$@" 2> pipe"#,
        "sh",
    ]);
    make_fifo(&folder.path("pipe"));
    let _unread = open_fifo(&folder.path("pipe"));
    let gateway = Gateway::start(folder, &["serve"]);

    // Each failure logs a line, and together they are more than a pipe's 64 KiB.
    for _ in 0..800 {
        assert_eq!(
            gateway.modern("alice").call("broken", json!({})).category(),
            "DEPENDENCY_UNAVAILABLE"
        );
    }

    search(&gateway).result();
    assert_eq!(gateway.admin("GET", "/healthz").send().status, 200);
}

#[test]
fn while_the_log_cannot_be_written_no_answer_lets_a_suspended_call_go_on() {
    let shop = Upstream::legacy().on_tool("ask", |call| {
        call.ask_while_connected(ELICIT, question("Delete?"));
        call.reply_text("deleted");
    });
    // Every record needs a new file, so the fault shows at once.
    let gateway = setup(&shop, "").set("audit.rotate", "1KiB").start();
    let alice = gateway.capable("alice", MODERN);
    let params = json!({ "name": "ask", "arguments": { "pad": "x ".repeat(600) } });
    let retry =
        (alice.request("tools/call", params.clone())).retry(params, &json!({ "action": "accept" }));
    let (dir, away) = (
        gateway.folder.path("state/audit"),
        gateway.folder.path("state/away"),
    );
    fs::rename(&dir, &away).unwrap();
    fs::write(&dir, "in the way").unwrap();

    let refused = alice.request("tools/call", retry.clone());

    assert!(refused.message().contains("was not run"), "{}", refused.raw);
    assert!(!shop.frames().iter().any(|sent| sent.raw.contains("accept")));
    fs::remove_file(&dir).unwrap();
    fs::rename(&away, &dir).unwrap();
    assert_eq!(alice.request("tools/call", retry).text(), "deleted");
}
