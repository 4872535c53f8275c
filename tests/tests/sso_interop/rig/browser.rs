//! A person's Chromium, which keeps its cookies from one page to the next.

use serde::Deserialize;
use toolward_tests::counterparts::node;
use toolward_tests::{Folder, Program, Value, json};
use url::Url;

use super::{Wiki, answer_of};

pub struct Browser {
    program: Program,
    person: Value,
    _profile: Folder,
}

/// What the person saw.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Visit {
    /// The text of the consent page.
    pub consent: String,
    /// The names of the gateway's cookies at that page.
    pub cookies: Vec<String>,
    /// Whether the provider asked for a password.
    pub logged_in: bool,
    /// The last page's address, its text, and the text of each frame in it.
    pub url: String,
    pub text: String,
    pub frames: Vec<String>,
    /// Of the whole page, in pixels.
    pub width: u32,
}

impl Browser {
    /// That of `sam`, who has an account at `issuer`.
    pub fn new(issuer: &str) -> Self {
        Self::with(issuer, json!({}))
    }

    /// `options` are those of Playwright's `newContext`.
    pub fn with(issuer: &str, options: Value) -> Self {
        let profile = Folder::default();
        let mut command = node("sso/browser.ts");
        command.arg(options.to_string());
        let provider = Url::parse(issuer).unwrap().origin().ascii_serialization();
        Self {
            program: Program::start(command.env("TMPDIR", profile.path(""))),
            person: json!({ "name": "sam", "provider": provider }),
            _profile: profile,
        }
    }

    /// Makes it another person's.
    pub fn of(mut self, name: &str) -> Self {
        self.person["name"] = json!(name);
        self
    }

    #[track_caller]
    pub fn open(&mut self, url: &str) -> Visit {
        self.obey(json!({ "open": url }))
    }

    #[track_caller]
    pub fn press(&mut self, url: &str, button: &str) -> Visit {
        self.obey(json!({ "open": url, "press": button }))
    }

    /// Opens a page that leads to the consent page, presses Allow, and logs in if the provider asks.
    #[track_caller]
    pub fn sign_in(&mut self, url: &str) -> Visit {
        self.obey(json!({ "open": url, "person": self.person }))
    }

    /// Opens a page that leads straight to the provider, and logs in.
    #[track_caller]
    pub fn log_in(&mut self, url: &str) -> Visit {
        self.obey(json!({ "open": url, "logins": [self.person] }))
    }

    /// Opens a page and presses any `button`. Logs in if the provider asks, and as `NAME-at-wiki` if the
    /// wiki does.
    #[track_caller]
    pub fn connect(&mut self, url: &str, button: Option<&str>, wiki: &Wiki) -> Visit {
        let name = format!("{}-at-wiki", self.person["name"].as_str().unwrap());
        let logins = json!([self.person, { "name": name, "provider": wiki.issuer }]);
        self.obey(json!({ "open": url, "press": button, "logins": logins }))
    }

    #[track_caller]
    fn obey(&mut self, command: Value) -> Visit {
        self.program.write_line(&command.to_string());
        serde_json::from_value(answer_of(&self.program, "the browser's last page")).unwrap()
    }
}

impl Drop for Browser {
    /// Chromium writes to its profile until it has closed.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.program.write_line("");
            self.program.read_to_end();
        }
    }
}
