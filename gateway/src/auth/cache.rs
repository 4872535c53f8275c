//! A cache of what is known about credentials, bounded in time and in number of entries.

use std::collections::HashMap;
use std::time::SystemTime;

use parking_lot::RwLock;

use super::Digest;

const CAPACITY: usize = 20_000;

pub(crate) struct Cache<V>(RwLock<HashMap<Digest, (V, SystemTime)>>);

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<V: Clone> Cache<V> {
    pub(crate) fn get(&self, key: &Digest) -> Option<V> {
        let entries = self.0.read();
        let (value, until) = entries.get(key)?;
        (SystemTime::now() < *until).then(|| value.clone())
    }

    /// Keeps `value` until `until`, unless `key` has an unexpired value. Returns the value kept.
    pub(crate) fn keep(&self, key: Digest, value: V, until: SystemTime) -> V {
        let now = SystemTime::now();
        let mut entries = self.0.write();
        if entries.len() >= CAPACITY {
            // Freeing a quarter at once keeps the cost of each insertion constant.
            let mut room = CAPACITY / 4 * 3;
            entries.retain(|_, (_, until)| {
                let stays = now < *until && room > 0;
                room -= usize::from(stays);
                stays
            });
        }
        match entries.get(&key) {
            Some((live, until)) if now < *until => live.clone(),
            _ => {
                entries.insert(key, (value.clone(), until));
                value
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_flood_of_credentials_stays_within_the_capacity_and_the_newest_is_kept() {
        let cache = Cache::default();
        let later = SystemTime::now() + Duration::from_secs(3600);
        for number in 0..2 * CAPACITY {
            let key = Digest::of(&number.to_string());
            cache.keep(key, number, later);
            assert_eq!(cache.get(&key), Some(number));
        }
        assert!(cache.0.read().len() <= CAPACITY);
    }

    #[test]
    fn an_entry_past_its_time_is_not_found_and_is_replaced() {
        let (cache, key) = (Cache::default(), Digest::of("token"));
        cache.keep(key, "old", SystemTime::UNIX_EPOCH);
        assert_eq!(cache.get(&key), None);
        let later = SystemTime::now() + Duration::from_secs(3600);
        assert_eq!(cache.keep(key, "new", later), "new");
        assert_eq!(cache.keep(key, "newer", later), "new");
    }
}
