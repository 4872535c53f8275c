//! Host names to addresses. pingora would look them up blocking, and panic on a failure.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The system's resolver doesn't tell a record's lifetime.
const LIFETIME: Duration = Duration::from_secs(10);
const MAX_NAMES: usize = 256;

#[derive(Default)]
pub(super) struct Names(Mutex<HashMap<String, Answer>>);

struct Answer {
    addresses: Vec<IpAddr>,
    asked: Instant,
}

impl Names {
    /// The addresses of `name`, the one that last worked first. While DNS fails, the last answer stands.
    pub(super) async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        if let Ok(address) = name.parse() {
            return Ok(vec![address]);
        }
        let mut known = Vec::new();
        if let Some(answer) = self.0.lock().get_mut(name) {
            known.clone_from(&answer.addresses);
            if answer.asked.elapsed() < LIFETIME {
                return Ok(known);
            }
            // Other requests carry on with the old answer while this request does the look-up.
            answer.asked = Instant::now();
        }
        let mut addresses: Vec<_> = match tokio::net::lookup_host((name, 0)).await {
            Ok(found) => found.map(|address| address.ip()).collect(),
            Err(error) if known.is_empty() => return Err(error),
            Err(_) => return Ok(known),
        };
        addresses.sort_by_key(|address| Some(address) != known.first());

        let mut names = self.0.lock();
        if names.len() >= MAX_NAMES {
            names.clear();
        }
        let answer = Answer {
            addresses: addresses.clone(),
            asked: Instant::now(),
        };
        names.insert(name.to_owned(), answer);
        Ok(addresses)
    }

    pub(super) fn prefer(&self, name: &str, working: IpAddr) {
        if let Some(answer) = self.0.lock().get_mut(name) {
            answer.addresses.sort_by_key(|address| *address != working);
        }
    }
}
