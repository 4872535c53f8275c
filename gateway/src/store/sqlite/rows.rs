//! Reading rows, for both connections.

use rusqlite::{Connection, OptionalExtension};

use crate::store::{Millis, Space, StoredValue};

pub(super) fn get(
    db: &Connection,
    space: Space,
    key: &str,
) -> rusqlite::Result<Option<StoredValue>> {
    db.prepare_cached(
        "SELECT owner, value, expires FROM entries WHERE space = ?1 AND key = ?2 AND expires > ?3",
    )?
    .query_row((space.name(), key, Millis::now().0), entry)
    .optional()
}

pub(super) fn entry(row: &rusqlite::Row<'_>) -> rusqlite::Result<StoredValue> {
    Ok(StoredValue {
        owner: row.get(0)?,
        value: row.get(1)?,
        expires: Millis(row.get(2)?),
    })
}

pub(super) fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Two texts rather than one with `OR`, which would keep SQLite from using `by_owner`.
pub(super) fn live_entries(owner: Option<&str>) -> &'static str {
    match owner {
        Some(_) => "FROM entries WHERE space = ?1 AND expires > ?2 AND owner = ?3",
        None => "FROM entries WHERE space = ?1 AND expires > ?2 AND ?3 IS NULL",
    }
}
