//! How many listening streams each caller has open.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use toolward_protocol::Refusal;

/// By the caller's id.
#[derive(Default)]
pub(crate) struct StreamCounts(Mutex<HashMap<String, usize>>);

/// One stream, which counts until this is dropped.
pub(crate) struct CountedStream {
    counts: Arc<StreamCounts>,
    caller: String,
}

impl StreamCounts {
    pub(crate) fn open(
        self: &Arc<Self>,
        caller: String,
        most: usize,
    ) -> Result<CountedStream, Refusal> {
        let mut open = self.0.lock();
        let count = open.entry(caller.clone()).or_default();
        if *count >= most {
            return Err(Refusal::TooManyStreams(most));
        }
        *count += 1;
        Ok(CountedStream {
            counts: self.clone(),
            caller,
        })
    }
}

impl Drop for CountedStream {
    fn drop(&mut self) {
        let mut open = self.counts.0.lock();
        if let Some((caller, count @ 2..)) = open.remove_entry(&self.caller) {
            open.insert(caller, count - 1);
        }
    }
}
