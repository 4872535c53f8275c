//! The refusal of a call that its user has yet to confirm.

use std::fmt;

use super::Frame;

#[derive(Debug, Clone)]
pub enum Unconfirmed {
    /// The `input_required` reply that asks the user, under any id.
    Asked(Frame),
    /// The client can't ask, or got no answer.
    Link {
        url: String,
        /// Whether the link leads nowhere until somebody starts `toolward serve`.
        needs_serve: bool,
    },
}

/// The link comes last, so that no punctuation is taken for a part of it.
impl fmt::Display for Unconfirmed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("The user has to confirm this call, so it was not run.")?;
        let Self::Link { url, needs_serve } = self else {
            return Ok(());
        };
        if *needs_serve {
            f.write_str(
                " The link works only while `toolward serve` runs on the gateway's config.",
            )?;
        }
        write!(
            f,
            " Show the user this link to open in a browser, and afterwards repeat the call with the same arguments: {url}"
        )
    }
}
