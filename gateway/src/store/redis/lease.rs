//! A running request's seats under the limits on concurrency. The seats lapse if the request's
//! replica dies.

use std::sync::Arc;
use std::time::Duration;

use redis::ToRedisArgs;
use tokio_util::task::AbortOnDropHandle;

use super::heartbeat::LAPSE_MILLIS;
use super::link::Link;
use crate::store::random_id;

const RENEW_EVERY: Duration = Duration::from_millis(LAPSE_MILLIS / 4);

/// One of `most` places.
pub(crate) struct Seat {
    pub(crate) key: String,
    pub(crate) most: u32,
}

/// A lease on seats, renewed until it is released or dropped.
pub(crate) struct Lease(Option<(Arc<Seats>, AbortOnDropHandle<()>)>);

struct Seats {
    link: Arc<Link>,
    id: String,
    seats: Vec<Seat>,
}

impl Lease {
    pub(super) fn new(link: Arc<Link>, seats: Vec<Seat>) -> Self {
        if seats.is_empty() {
            return Self(None);
        }
        let id = random_id();
        let seats = Arc::new(Seats { link, id, seats });
        let renewing = AbortOnDropHandle::new(tokio::spawn(seats.clone().renew()));
        Self(Some((seats, renewing)))
    }

    pub(super) fn arguments(&self) -> impl ToRedisArgs + Send {
        self.0.as_ref().map(|(seats, _)| {
            let each = seats.seats.iter().map(|seat| (&seat.key, seat.most));
            (&seats.id, LAPSE_MILLIS, Vec::from_iter(each))
        })
    }

    /// When this returns, every replica finds the seats free. Dropping the lease only starts the
    /// release.
    pub(crate) async fn release(mut self) {
        if let Some(seats) = self.0.take().map(|(seats, _renewing)| seats) {
            seats.release().await;
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((seats, _renewing)) = self.0.take() {
            tokio::spawn(seats.release());
        }
    }
}

impl Seats {
    /// A renewal also takes the seats anew, if Redis has lost them or was down when the request
    /// began.
    async fn renew(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            let arguments = (&self.id, LAPSE_MILLIS, self.keys());
            let _tried_again = self.link.run::<()>("renew", arguments).await;
        }
    }

    async fn release(self: Arc<Self>) {
        let arguments = (&self.id, self.keys());
        let _lapses_otherwise = self.link.run::<()>("release", arguments).await;
    }

    fn keys(&self) -> Vec<&str> {
        self.seats.iter().map(|seat| seat.key.as_str()).collect()
    }
}
