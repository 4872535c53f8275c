//! A person's tools, for their account page. No limit counts this and it has no audit record, since
//! no client has asked.

use toolward_protocol::{Frame, ListKind, Refusal};

use crate::catalog::ClientContext;
use crate::gateway::Gateway;
use crate::pipeline::deliver::{List, Recipient, deliver, make_room};
use crate::snapshot::Snapshot;

/// A part of what `tools/list` gives a client.
pub(crate) struct ToolsPreview {
    /// The reply, with only the first tools that match.
    pub(crate) reply: Frame,
    pub(crate) matching: usize,
    pub(crate) total: usize,
    /// Whether every upstream is up and has given its list.
    pub(crate) is_complete: bool,
}

/// The first `most` tools whose names pass `matches`.
pub(crate) async fn preview_tools(
    gateway: &Gateway,
    snapshot: &Snapshot,
    client: &ClientContext,
    matches: impl Fn(&str) -> bool,
    most: usize,
) -> Result<ToolsPreview, Refusal> {
    let (shown, is_complete) = snapshot.catalog.preview(client).await?;
    let mut shown = gateway.switches.hide(ListKind::Tools, shown).await;
    let total = shown.len();
    shown.retain(|tool| matches(tool.name()));
    let matching = shown.len();
    shown.truncate(most);
    shown.shrink_to_fit();

    let (list, mut charge) = (List::new(ListKind::Tools, "0", &shown, client), None);
    make_room(&mut charge, client, list.size()).await?;
    let recipient = Recipient::outside_request(gateway, snapshot, client);
    Ok(ToolsPreview {
        reply: deliver(recipient, list).await?.charged(charge),
        matching,
        total,
        is_complete,
    })
}
