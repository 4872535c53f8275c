//! The chain's head in the store, which shows a cut at the end of the log.

use std::fs;
use std::path::Path;
use std::time::Instant;

use toolward_tests::{Folder, Gate, Gateway, Redis, Setup, Value, eventually, json};

use crate::chain::{fault, files, verify};
use crate::{at_once, backdate, records, setup, shop};

/// Each call makes one record.
fn plain_setup() -> Setup {
    setup(&shop().0, "").set("audit.write_ahead", false)
}

fn call(gateway: &Gateway, times: usize) {
    for _ in 0..times {
        gateway.modern("alice").call("search", json!({})).result();
    }
}

fn stopped_after_20_calls(setup: Setup) -> Gateway {
    let gateway = setup.start();
    call(&gateway, 20);
    assert!(gateway.stop().success());
    gateway
}

fn cut(path: &Path, records: usize) {
    let text = fs::read_to_string(path).unwrap();
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    fs::write(path, lines[..lines.len() - records].concat()).unwrap();
}

/// Two processes wrote a chain each in the folder of the gateway that is given, and have stopped.
fn with_two_chains(setup: Setup) -> Gateway {
    let first = setup.start();
    let config = first.folder.path("toolward.yaml");
    let second = Gateway::start(
        Folder::default(),
        &["serve", "-c", config.to_str().unwrap()],
    );
    for gateway in [&first, &second] {
        call(gateway, 3);
        gateway.stop();
    }
    first
}

fn faults(folder: &Folder) -> Value {
    let found = folder.run(&["audit", "verify", "--json"]).json();
    let chains = found["chains"].as_array().unwrap().iter();
    chains.map(|chain| chain["fault"]["seq"].clone()).collect()
}

mod on_either_store {
    use super::*;

    #[test]
    fn cutting_off_the_end_fails_and_no_restart_hides_it() {
        let gateway = stopped_after_20_calls(plain_setup());
        assert_eq!(verify(&gateway.folder)["end"], "checked");
        let file = &files(&gateway.folder)[0];
        cut(file, 15);
        assert_eq!(fault(&gateway.folder), json!([6, "removed"]));
        let alone = gateway
            .folder
            .run(&["audit", "verify", file.to_str().unwrap()]);
        assert!(alone.ok().contains("intact"));

        for _ in 0..2 {
            gateway.restart();
            gateway.wait_for_log("records 6 to 20 were cut off");
            call(&gateway, 20);
            gateway.stop();
            let told = gateway.folder.run(&["audit", "verify"]);
            assert!(told.code == Some(1) && told.stdout.contains("records 6 to 20 were removed"));
        }
        assert_eq!(records(&gateway, "event", "chain_cut").len(), 1);
    }

    #[test]
    fn the_head_is_stored_while_the_gateway_runs() {
        let gateway = plain_setup().start();
        let copy = Folder::default();
        for _ in 0..2 {
            call(&gateway, 5);
            let path = copy.path("audit-0-000000000001.jsonl");
            fs::copy(&files(&gateway.folder)[0], &path).unwrap();
            cut(&path, 1);
            eventually("a copy that lacks the last record fails", || {
                let args = ["audit", "verify", path.parent().unwrap().to_str().unwrap()];
                gateway.folder.run(&args).stdout.contains("was removed")
            });
        }
        gateway.kill();
        cut(&files(&gateway.folder)[0], 3);
        assert_eq!(fault(&gateway.folder), json!([8, "removed"]));
    }

    #[test]
    fn a_cut_in_the_middle_of_a_line_or_at_a_file_is_no_torn_line() {
        let gateway = stopped_after_20_calls(plain_setup().set("audit.rotate", "4KiB"));
        let newest = files(&gateway.folder).pop().unwrap();
        let text = fs::read(&newest).unwrap();
        fs::write(&newest, &text[..text.len() - 100]).unwrap();
        assert_eq!(fault(&gateway.folder), json!([20, "removed"]));
        fs::remove_file(&newest).unwrap();
        assert_eq!(fault(&gateway.folder)[1], "removed");
    }

    #[test]
    fn a_deleted_folder_shows_even_after_a_new_log_has_outgrown_it() {
        let gateway = stopped_after_20_calls(plain_setup());
        fs::remove_dir_all(gateway.folder.path("state/audit")).unwrap();
        assert_eq!(gateway.folder.run(&["audit", "verify"]).code, Some(1));

        gateway.restart();
        gateway.wait_for_log("a chain of 20 records was deleted");
        call(&gateway, 25);
        gateway.set("audit.dir", "another");
        gateway.stop();
        gateway.restart();
        call(&gateway, 1);
        gateway.folder.run(&["audit", "verify"]).ok();
        gateway.set("audit.dir", json!(null));
        assert_eq!(fault(&gateway.folder), json!([1, "removed"]));
    }

    #[test]
    fn each_chain_of_a_shared_folder_has_its_own_head() {
        let gateway = with_two_chains(plain_setup());
        assert_eq!(faults(&gateway.folder), json!([null, null]));
        let second = &files(&gateway.folder)[1];
        cut(second, 1);
        assert_eq!(faults(&gateway.folder), json!([null, 3]));
        fs::remove_file(second).unwrap();
        assert_eq!(faults(&gateway.folder), json!([null, 1]));
    }

    #[test]
    fn an_abandoned_chain_that_keep_deleted_is_no_fault() {
        let gateway = with_two_chains(plain_setup().set("audit.keep", "30d"));
        for _its_chain_and_then_the_event_that_says_so in 0..2 {
            let old = files(&gateway.folder);
            old.iter().for_each(|path| backdate(path));
            gateway.restart();
            assert!(old.iter().all(|path| !path.exists()));
            assert_eq!(faults(&gateway.folder), json!([null]));
            gateway.stop();
        }
        assert!(!gateway.log().contains("broken"), "{}", gateway.log());
    }

    #[test]
    fn a_state_folder_that_is_moved_with_its_log_still_verifies_and_still_shows_a_cut() {
        let gateway = plain_setup().start();
        call(&gateway, 5);
        gateway.set("state_dir", "moved");
        gateway.stop();
        fs::rename(gateway.folder.path("state"), gateway.folder.path("moved")).unwrap();
        assert_eq!(verify(&gateway.folder)["end"], "checked");

        gateway.restart();
        call(&gateway, 5);
        gateway.stop();
        assert_eq!(faults(&gateway.folder), json!([null]));
        cut(
            &gateway
                .folder
                .path("moved/audit/audit-0-000000000001.jsonl"),
            2,
        );
        assert_eq!(fault(&gateway.folder)[1], "removed");
    }

    #[test]
    fn verify_beside_a_gateway_that_writes_rotates_and_prunes_finds_no_fault() {
        let settings = json!({ "rotate": "8KiB", "keep": "2s" });
        let gateway = plain_setup().set("audit", settings).start();
        call(&gateway, 1);
        let (done, began) = (Gate::default(), Instant::now());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                at_once(2, || {
                    while !done.is_open() && began.elapsed().as_secs() < 60 {
                        call(&gateway, 1)
                    }
                })
            });
            let mut runs = Vec::new();
            eventually("files have been pruned under verify", || {
                runs.push(gateway.folder.run(&["audit", "verify"]));
                runs.len() >= 10 && records(&gateway, "event", "pruned").len() > 3
            });
            done.open();
            runs.iter().for_each(|ran| _ = ran.ok());
        });
    }
}

#[test]
fn replicas_on_one_redis_each_have_a_head_and_any_of_them_can_check_the_others() {
    let redis = Redis::start();
    let [here, there] = [(); 2].map(|()| stopped_after_20_calls(plain_setup().redis(&redis)));
    cut(&files(&there.folder)[0], 4);
    assert_eq!(faults(&here.folder), json!([null]));
    assert_eq!(faults(&there.folder), json!([17]));

    let name = "audit-0-000000000001.jsonl";
    let copy = there.folder.read(&format!("state/audit/{name}"));
    here.folder.write(&format!("copy/{name}"), copy);
    let told = here.folder.run(&["audit", "verify", "copy"]);
    assert!(
        told.stdout.contains("records 17 to 20 were removed"),
        "{told:?}"
    );
}

#[test]
fn verify_is_no_replica_and_fails_while_redis_is_down() {
    let redis = Redis::start();
    let gateway = stopped_after_20_calls(plain_setup().redis(&redis));
    redis.run(&["CONFIG", "RESETSTAT"]);
    gateway.folder.run(&["audit", "verify"]).ok();
    let commands = redis.run(&["INFO", "commandstats"]);
    for command in ["set", "hset", "publish", "subscribe"] {
        assert!(
            !commands.contains(&format!("cmdstat_{command}:")),
            "{commands}"
        );
    }

    redis.kill();
    let told = gateway.folder.run(&["audit", "verify"]);
    assert!(
        told.code == Some(1) && told.stdout.contains("end was not checked"),
        "{told:?}"
    );
}

#[test]
fn a_cut_is_not_hidden_by_a_start_while_redis_is_down() {
    let redis = Redis::start();
    let gateway = stopped_after_20_calls(plain_setup().redis(&redis));
    cut(&files(&gateway.folder)[0], 2);
    redis.kill();
    gateway.restart();
    for _ in 0..5 {
        gateway.modern("alice").request("tools/list", json!({}));
    }
    gateway.kill();

    redis.restart();
    assert_eq!(fault(&gateway.folder)[1], "removed");
    gateway.restart();
    gateway.wait_for_log("were cut off");
    gateway.stop();
    assert_eq!(fault(&gateway.folder)[1], "removed");
}

#[test]
fn verify_creates_no_store_and_without_one_says_that_the_end_was_not_checked() {
    let gateway = stopped_after_20_calls(plain_setup());
    let store = gateway.folder.path("state/store.sqlite");
    fs::remove_file(&store).unwrap();
    let told = gateway.folder.run(&["audit", "verify"]);
    assert!(
        told.code == Some(1) && told.stdout.contains("end was not checked"),
        "{told:?}"
    );
    assert!(verify(&gateway.folder)["fault"].is_null() && !store.exists());
}

#[test]
fn a_head_that_was_not_made_with_the_secret_fails_before_and_after_a_restart() {
    let gateway = stopped_after_20_calls(plain_setup());
    let store = rusqlite::Connection::open(gateway.folder.path("state/store.sqlite")).unwrap();
    let forge = r#"UPDATE entries SET value = '{"seq":5}' WHERE space = 'audit-heads'"#;
    assert_eq!(store.execute(forge, []).unwrap(), 1);
    assert_eq!(fault(&gateway.folder)[1], "forged");
    gateway.restart();
    gateway.stop();
    assert_eq!(fault(&gateway.folder)[1], "forged");
}

#[test]
fn a_log_with_no_chain_id_and_no_head_verifies_and_is_carried_on() {
    // Records on stdout have no `chainId`, and get no head.
    let gateway = plain_setup().set("audit.stdout", true).start();
    call(&gateway, 3);
    gateway.set("audit.stdout", false);
    gateway.stop();
    assert!(!gateway.stdout().contains("chainId"));
    (gateway.folder).write("state/audit/audit-0-000000000001.jsonl", gateway.stdout());
    let before = verify(&gateway.folder);
    assert_eq!(
        (&before["fault"], &before["end"]),
        (&Value::Null, &json!("noHeadStored"))
    );

    gateway.restart();
    call(&gateway, 3);
    gateway.stop();
    let after = verify(&gateway.folder);
    assert_eq!(
        (&after["fault"], &after["end"]),
        (&Value::Null, &json!("checked"))
    );
    assert_eq!(after["records"], before["records"].as_u64().unwrap() + 3);
    fs::remove_file(files(&gateway.folder).pop().unwrap()).unwrap();
    assert_eq!(fault(&gateway.folder)[1], "removed");
}

fn line(path: &Path, number: usize) -> String {
    let text = fs::read_to_string(path).unwrap();
    text.split_inclusive('\n')
        .nth(number - 1)
        .unwrap()
        .to_owned()
}

#[test]
fn a_file_that_repeats_an_early_record_does_not_take_the_head_back() {
    let gateway = stopped_after_20_calls(plain_setup());
    let (file, planted) = (
        &files(&gateway.folder)[0],
        "state/audit/audit-0-000000000021.jsonl",
    );
    gateway.folder.write(planted, line(file, 5));
    gateway.restart();
    gateway.wait_for_log("the audit log is broken");
    gateway.stop();

    fs::remove_file(gateway.folder.path(planted)).unwrap();
    cut(file, 15);

    assert_eq!(faults(&gateway.folder), json!([6]));
}

#[test]
fn the_event_that_reports_a_cut_does_not_pass_as_a_torn_line() {
    let gateway = stopped_after_20_calls(plain_setup());
    let file = &files(&gateway.folder)[0];
    cut(file, 15);
    gateway.restart();
    eventually("the event is the stored head", || {
        let copy = Folder::default();
        let log = fs::read_to_string(file).unwrap();
        let before_the_event = String::from_iter(log.split_inclusive('\n').take(5));
        copy.write("audit-0-000000000001.jsonl", before_the_event);
        let verified = gateway
            .folder
            .run(&["audit", "verify", copy.path("").to_str().unwrap()]);
        verified.stdout.contains("BROKEN") && !verified.stdout.contains("to 20")
    });
    gateway.kill();

    let log = fs::read(file).unwrap();
    fs::write(file, &log[..log.len() - 50]).unwrap();

    assert_eq!(faults(&gateway.folder), json!([6]));
}

#[test]
fn an_old_file_that_claims_a_live_chains_id_does_not_get_its_head_deleted() {
    let gateway = stopped_after_20_calls(plain_setup().set("audit.keep", "30d"));
    let (file, planted) = (
        &files(&gateway.folder)[0],
        "state/audit/audit-9-000000000001.jsonl",
    );
    cut(file, 15);
    gateway.folder.write(
        planted,
        line(file, 1).replace(r#""seq":1,"#, r#""seq":999,"#),
    );
    backdate(&gateway.folder.path(planted));

    gateway.restart();
    gateway.stop();

    assert_eq!(faults(&gateway.folder), json!([6]));
}

#[test]
fn a_second_file_for_the_same_place_in_a_chain_is_checked_too() {
    let gateway = stopped_after_20_calls(plain_setup());
    let forged = line(&files(&gateway.folder)[0], 1).replace("alice", "bob");

    gateway
        .folder
        .write("state/audit/audit-0-0000000000001.jsonl", forged);

    assert_eq!(faults(&gateway.folder), json!([null, 1]));
}

#[test]
fn an_empty_file_that_outlasted_the_records_before_it_is_no_fault() {
    let gateway = stopped_after_20_calls(plain_setup());
    gateway
        .folder
        .write("state/audit/audit-0-000000000031.jsonl", "");

    gateway.restart();
    call(&gateway, 1);
    gateway.stop();

    assert_eq!(faults(&gateway.folder), json!([null]));
}
