//! The names of the events that this version writes. An older log may have others.

#[rustfmt::skip]
pub(crate) const EVENTS: &[&str] = &[
    "account_borrowed", "account_connect_failed", "account_connected", "account_disconnected",
    "account_ended", "account_revoke_failed", "admin_read", "admin_refused",
    "admin_sign_in", "approval_attempt", "approval_denied", "approval_granted",
    "approval_requested", "approval_withdrawn", "approvals_listed", "audit_resumed",
    "baseline_missing", "call_confirmed", "call_declined", "caller_blocked",
    "caller_unblocked", "chain_cut", "grant_ended", "key_added",
    "key_changed", "key_removed", "pin_accepted", "pin_removed",
    "pins_disabled", "pins_enabled", "pruned", "reload",
    "secret_refused", "secret_rotated", "sign_in", "store_lost",
    "tool_disabled", "tool_enabled", "tool_tested", "torn_line",
    "unauthenticated_requests",
];

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_events_are_those_in_the_manual() {
        let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/audit.md");
        let manual = std::fs::read_to_string(manual).unwrap();
        let (_, table) = manual.split_once("| `event` | When |\n").unwrap();
        let cells = table.lines().map_while(|row| row.split('|').nth(1));
        let names = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
        assert_eq!(
            BTreeSet::from_iter(names.filter(|name| *name != "failed")),
            BTreeSet::from_iter(EVENTS.iter().copied())
        );
    }
}
