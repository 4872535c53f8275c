//! The test's side of `toolward-test-probe`.

use toolward_tests::{Client, Gateway, Setup, Value, json, wait_for};

/// In the gateway's folder, which is also where the probe's relative paths start.
pub const PROGRAM: &str = "code/probe";
/// Landlock's answer, seccomp's, a read-only mount's, and that to a link or a rename out of bounds.
const REFUSALS: [&str; 4] = ["EACCES", "EPERM", "EROFS", "EXDEV"];

/// An upstream that runs the probe. Null leaves `sandbox` out.
pub fn upstream(sandbox: Value) -> Value {
    let mut upstream = json!({ "command": PROGRAM, "shared": true });
    if !sandbox.is_null() {
        upstream["sandbox"] = sandbox;
    }
    upstream
}

/// The upstream `child` with this `sandbox`, and `free` with none at all.
pub fn child_with(sandbox: Value) -> Setup {
    Setup::new()
        .set("upstreams.child", upstream(sandbox))
        .set("upstreams.free", upstream(json!(false)))
}

pub struct Probe {
    client: Client,
    tool: String,
}

impl Probe {
    pub fn of(gateway: &Gateway, upstream: &str) -> Self {
        Self {
            client: gateway.legacy("alice"),
            tool: format!("{upstream}_try"),
        }
    }

    /// `child` and `free`.
    pub fn pair(gateway: &Gateway) -> (Self, Self) {
        (Self::of(gateway, "child"), Self::of(gateway, "free"))
    }

    /// The operation's value, or the name of its error.
    #[track_caller]
    pub fn attempt(&self, words: &[&str]) -> Result<String, String> {
        let reply = self.client.call(&self.tool, json!({ "words": words }));
        let text = reply.text();
        (text.strip_prefix("ok ").map(str::to_owned)).ok_or_else(|| text.to_owned())
    }

    #[track_caller]
    pub fn can(&self, words: &[&str]) -> String {
        let outcome = self.attempt(words);
        assert!(outcome.is_ok(), "{} {words:?}: {outcome:?}", self.tool);
        outcome.unwrap()
    }

    /// A missing file is no refusal.
    #[track_caller]
    pub fn cannot(&self, words: &[&str]) {
        self.fails_with(words, &REFUSALS);
    }

    #[track_caller]
    pub fn fails_with(&self, words: &[&str], errors: &[&str]) {
        let outcome = self.attempt(words);
        let is_expected = matches!(&outcome, Err(error) if errors.contains(&error.as_str()));
        assert!(is_expected, "{} {words:?}: {outcome:?}", self.tool);
    }

    /// The file is there for `free` to read and write, and this probe can do nothing with it.
    #[track_caller]
    pub fn is_kept_from(&self, path: &str, free: &Self) {
        free.can(&["open", path]);
        self.cannot(&["open", path]);
        self.cannot_change(path, free);
    }

    /// The probe must be able to write in `work`.
    #[track_caller]
    pub fn cannot_change(&self, path: &str, free: &Self) {
        free.can(&["open-to-write", path]);
        for operation in ["open-to-write", "truncate", "delete"] {
            self.cannot(&[operation, path]);
        }
        self.cannot(&["rename", path, "work/taken"]);
        self.cannot(&["hard-link", path, "work/taken"]);
        self.can(&["create", "work/forged"]);
        self.cannot(&["rename", "work/forged", path]);
        self.can(&["delete", "work/forged"]);
    }

    /// Makes, changes and deletes a file in the folder.
    #[track_caller]
    pub fn can_work_in(&self, folder: &str) {
        let [made, moved, linked] = ["made", "moved", "linked"].map(|it| format!("{folder}/{it}"));
        self.can(&["create", &made]);
        self.can(&["rename", &made, &moved]);
        self.can(&["hard-link", &moved, &linked]);
        assert_eq!(self.can(&["read", &linked]), "from the probe");
        for operation in ["open-to-write", "truncate", "chmod", "delete"] {
            self.can(&[operation, &moved]);
        }
        self.can(&["delete", &linked]);
    }

    /// For an operation that ends the process, or a child that is not to start.
    #[track_caller]
    pub fn gets_no_answer_to(&self, words: &[&str]) {
        let reply = self.client.call(&self.tool, json!({ "words": words }));
        assert!(!reply.succeeded(), "{reply:?}");
    }

    /// Waits for a process to answer, and gives what tells it from any other.
    #[track_caller]
    pub fn identity(&self) -> String {
        wait_for("the probe answers", || {
            let reply = (self.client).call(&self.tool, json!({ "words": ["identity"] }));
            reply.succeeded().then(|| reply.text().to_owned())
        })
    }

    /// Ends the process, and waits for the next.
    #[track_caller]
    pub fn restart(&self) {
        let before = self.identity();
        self.gets_no_answer_to(&["exit", "0"]);
        assert_ne!(self.identity(), before);
    }
}
