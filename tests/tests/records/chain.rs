use std::collections::HashSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use toolward_tests::{Folder, Gateway, Value, eventually, json};

use crate::{at_once, records, setup, shop};

/// A gateway that answered eight calls, with a record each, and was then killed.
fn after_eight_calls(rotate: &str) -> Gateway {
    let (shop, _) = shop();
    let gateway = setup(&shop, "")
        .set("audit.rotate", rotate)
        .set("audit.keep", "30d")
        .set("audit.write_ahead", false)
        .start();
    for n in 0..8 {
        gateway
            .modern("alice")
            .call("search", json!({ "n": n }))
            .result();
    }
    gateway.kill();
    gateway
}

pub fn files(folder: &Folder) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder.path("state/audit"))
        .unwrap()
        .map(|file| file.unwrap().path());
    let mut files: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|ending| ending == "jsonl"))
        .collect();
    files.sort();
    files
}

/// The first chain's verdict, having checked that the exit status agrees with it.
#[track_caller]
pub fn verify(folder: &Folder) -> Value {
    let ran = folder.run(&["audit", "verify", "--json"]);
    assert_eq!(ran.code, Some(i32::from(ran.json()["intact"] == false)));
    ran.json()["chains"][0].clone()
}

#[track_caller]
pub fn fault(folder: &Folder) -> Value {
    let verdict = verify(folder);
    json!([verdict["fault"]["seq"], verdict["fault"]["kind"]])
}

#[test]
fn after_kill_9_under_load_every_answered_request_is_recorded_and_the_chain_goes_on() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").set("audit.rotate", "16KiB").start();
    let alice = gateway.modern("alice");
    let (sent, answered) = (AtomicU64::new(0), Mutex::new(HashSet::new()));
    let load = || loop {
        let mark = format!("call {}", sent.fetch_add(1, Ordering::Relaxed));
        let frame = alice.frame(
            "tools/call",
            json!({ "name": "search", "arguments": { "mark": mark } }),
        );
        match alice.post(&frame).try_reply() {
            Ok(reply) if reply.succeeded() => answered.lock().unwrap().insert(mark),
            _ => break,
        };
    };
    for round in 1..=3 {
        std::thread::scope(|scope| {
            scope.spawn(|| at_once(8, load));
            eventually("the load is on", || {
                answered.lock().unwrap().len() >= round * 100
            });
            gateway.kill();
        });
        assert_eq!(verify(&gateway.folder)["fault"], Value::Null);
        gateway.restart();
    }

    let log = gateway.folder.raw_audit();
    let recorded: HashSet<_> = log
        .iter()
        .filter(|record| record["ahead"] != true)
        .filter_map(|record| record["arguments"]["mark"].as_str())
        .collect();
    let missing: Vec<_> = answered
        .into_inner()
        .unwrap()
        .into_iter()
        .filter(|mark| !recorded.contains(mark.as_str()))
        .collect();
    assert_eq!(missing, [""; 0]);
    assert!(
        log.iter()
            .zip(1..)
            .all(|(record, seq)| record["seq"] == seq)
    );
    assert!(files(&gateway.folder).len() > 3);
}

#[test]
fn verify_names_the_first_record_that_was_changed_removed_or_moved() {
    type Edit = fn(&mut Vec<String>);
    let edits: [(Edit, u64, &str); 10] = [
        (
            |lines| lines[3] = lines[3].replace("alice", "bob"),
            4,
            "changed",
        ),
        (
            |lines| lines[3] = lines[3].replace(r#""seq":4"#, r#""seq":40"#),
            4,
            "changed",
        ),
        (|lines| lines[3].truncate(90), 4, "changed"),
        (|lines| lines[7].truncate(90), 8, "changed"),
        (|lines| drop(lines.remove(3)), 4, "removed"),
        (|lines| drop(lines.drain(..2)), 1, "removed"),
        (|lines| lines.swap(3, 4), 4, "moved"),
        (|lines| lines.swap(0, 6), 1, "moved"),
        (|lines| lines.insert(3, lines[1].clone()), 4, "inserted"),
        (|lines| lines.insert(3, "a note".to_owned()), 4, "inserted"),
    ];
    let gateway = after_eight_calls("1MiB");
    let file = &files(&gateway.folder)[0];
    let original = fs::read_to_string(file).unwrap();
    for (edit, seq, kind) in edits {
        let mut lines = original.lines().map(str::to_owned).collect();
        edit(&mut lines);
        fs::write(file, lines.join("\n") + "\n").unwrap();
        assert_eq!(fault(&gateway.folder), json!([seq, kind]));
    }
    let told = gateway.folder.run(&["audit", "verify"]).stdout;
    assert!(
        told.contains("record 4") && told.contains("line 4"),
        "{told}"
    );

    fs::write(file, format!("\u{feff}{}", original.replace('\n', "\r\n"))).unwrap();
    assert_eq!(verify(&gateway.folder)["fault"], Value::Null);
}

#[test]
fn a_chain_written_with_another_secret_does_not_pass() {
    let (ours, theirs) = (after_eight_calls("1MiB"), after_eight_calls("1MiB"));
    fs::copy(&files(&theirs.folder)[0], &files(&ours.folder)[0]).unwrap();
    assert_eq!(fault(&ours.folder), json!([1, "changed"]));
}

#[test]
fn a_torn_last_line_is_told_from_tampering_and_a_restart_records_it() {
    let gateway = after_eight_calls("1MiB");
    let file = File::options()
        .write(true)
        .open(&files(&gateway.folder)[0])
        .unwrap();
    file.set_len(file.metadata().unwrap().len() - 100).unwrap();

    for _before_and_after in 0..2 {
        let verdict = verify(&gateway.folder);
        assert_eq!(
            (&verdict["fault"], &verdict["tornLines"]),
            (&Value::Null, &json!(1))
        );
        gateway.restart();
    }
    assert_eq!(records(&gateway, "event", "torn_line").len(), 1);
}

#[test]
fn a_missing_file_breaks_the_chain_unless_keep_deleted_it() {
    let gateway = after_eight_calls("1KiB");
    let old = files(&gateway.folder);
    for path in &old[..2] {
        let bytes = fs::read(path).unwrap();
        fs::remove_file(path).unwrap();
        assert_eq!(fault(&gateway.folder)[1], "removed");
        fs::write(path, bytes).unwrap();
    }

    for path in &old {
        File::open(path)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(31 * 86_400))
            .unwrap();
    }
    gateway.restart();
    assert!(old.iter().all(|path| !path.exists()));
    let verdict = verify(&gateway.folder);
    assert!(
        verdict["fault"].is_null() && verdict["firstSeq"].as_u64() > Some(8),
        "{verdict}"
    );
}

#[test]
fn a_log_that_is_deleted_under_the_gateway_is_begun_again_and_the_loss_shows() {
    let (shop, _) = shop();
    let gateway = setup(&shop, "").start();
    let search = || {
        gateway
            .modern("alice")
            .call("search", json!({}))
            .succeeded()
    };
    assert!(search());
    fs::remove_dir_all(gateway.folder.path("state/audit")).unwrap();

    eventually("records are written again", || {
        search() && !gateway.folder.audit().is_empty()
    });
    assert_eq!(fault(&gateway.folder), json!([1, "removed"]));
}

#[test]
fn a_log_of_a_newer_format_is_refused_by_every_command() {
    let gateway = after_eight_calls("1MiB");
    let file = &files(&gateway.folder)[0];
    fs::write(
        file,
        fs::read_to_string(file)
            .unwrap()
            .replace(r#"{"v":1,"#, r#"{"v":2,"#),
    )
    .unwrap();
    for command in [&["serve"][..], &["audit", "verify"], &["audit", "tail"]] {
        let ran = gateway.folder.run(command);
        assert!(
            ran.code == Some(1) && ran.stderr.contains("newer"),
            "{ran:?}"
        );
    }
}
