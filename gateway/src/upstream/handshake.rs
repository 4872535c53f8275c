//! Opening a connection: finding the upstream's transport and revision by trying.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;
use toolward_protocol::{Negotiated, Opening, Profile};

use super::child::Launcher;
use super::connection::{Channel, Connection};
use super::failure::Failure;
use super::http::Session;
use super::links::{Link, Live};
use super::replicas::Replicas;
use super::router::Recipient;
use super::{Transport, Upstream, listen, old_sse};

const HTTP_OPENING: Duration = Duration::from_secs(10);
/// With other replicas to try, a hung replica is given up sooner.
const REPLICA_OPENING: Duration = Duration::from_secs(2);
/// A wrapper such as `npx` may download the server first.
const CHILD_OPENING: Duration = Duration::from_secs(60);
const SLOW_OPENING: Duration = Duration::from_secs(3);
const SILENCE: Duration = Duration::from_secs(1);
const GOODBYE: Duration = Duration::from_secs(2);

impl Upstream {
    /// The link's connection, opened now if it has none.
    pub(super) async fn connect(&self, link: &Arc<Link>) -> Result<Arc<Live>, Failure> {
        if let Some(live) = link.live() {
            return Ok(live);
        }
        let _only_one = link.opening.lock().await;
        if let Some(live) = link.live() {
            return Ok(live);
        }
        let health = &self.shared.health;
        health.admit().await?;
        let profile = link
            .audience
            .key
            .as_ref()
            .map_or_else(Profile::shared, |key| key.profile.clone());
        let opener = Opener {
            upstream: self,
            link,
            profile,
        };
        // Boxed, so that the requests which find a connection open don't carry this future's size.
        let mut opening = Box::pin(async {
            match &self.shared.transport {
                Transport::Child(launcher) => within(CHILD_OPENING, opener.child(launcher)).await,
                Transport::Http(replicas) => opener.any_replica(replicas).await,
            }
        });
        let opened = match timeout(SLOW_OPENING, &mut opening).await {
            Ok(opened) => opened,
            Err(_) => {
                health.slow_to_start();
                opening.await
            }
        };
        match opened {
            Ok(live) => {
                health.reached();
                link.adopt(live.clone());
                if !self.is_child() {
                    self.shared.services.list_connections.add(link);
                }
                listen::start(&live.connection, opener.profile.clone()).await;
                Ok(live)
            }
            Err(failure @ Failure::Withheld(_)) => Err(failure),
            Err(failure) => {
                if self.note_failure(link, &failure) {
                    *self.shared.proven.lock() = None;
                }
                Err(failure.of_earlier_request())
            }
        }
    }
}

struct Opener<'a> {
    upstream: &'a Upstream,
    link: &'a Link,
    profile: Profile,
}

impl Opener<'_> {
    async fn child(&self, launcher: &Launcher) -> Result<Arc<Live>, Failure> {
        let launch = || {
            launcher.launch(
                &self.upstream.shared,
                &self.link.audience,
                &self.upstream.links,
            )
        };
        let [first, second] = self.openings();
        let mut connection = launch().await?;
        let mut closer = connection.closed.clone().drop_guard();

        let limit = if first.may_meet_silence() {
            SILENCE
        } else {
            CHILD_OPENING
        };
        let agreed = match timeout(limit, self.offer(&connection, first)).await {
            Ok(Ok(negotiated)) => negotiated,
            // The child may only have been slow to start, so if it refuses the second opening, the
            // first is tried again.
            Err(_silence) => match self.offer(&connection, second).await {
                Ok(negotiated) => negotiated,
                Err(_) if !connection.closed.is_cancelled() => {
                    self.offer(&connection, first).await?
                }
                Err(_) => {
                    connection = launch().await?;
                    closer = connection.closed.clone().drop_guard();
                    self.fall_back(&connection, second).await?
                }
            },
            Ok(Err(_)) => {
                // Some servers exit on a first message that they don't know.
                if connection.closed.is_cancelled() {
                    connection = launch().await?;
                    closer = connection.closed.clone().drop_guard();
                }
                self.fall_back(&connection, second).await?
            }
        };
        closer.disarm();
        conclude(connection, agreed).await
    }

    async fn any_replica(&self, replicas: &Arc<Replicas>) -> Result<Arc<Live>, Failure> {
        let mut left = replicas.count();
        loop {
            left = left.saturating_sub(1);
            let pinned = replicas.pick();
            let opened = within(
                if left == 0 {
                    HTTP_OPENING
                } else {
                    REPLICA_OPENING
                },
                self.http(replicas, pinned),
            )
            .await;
            if !matches!(&opened, Err(failure) if !failure.is_about_credentials()) {
                return opened;
            }
            replicas.get(pinned)?.rest();
            if left == 0 {
                return opened;
            }
        }
    }

    async fn http(&self, replicas: &Arc<Replicas>, pinned: usize) -> Result<Arc<Live>, Failure> {
        let (shared, audience) = (&self.upstream.shared, &self.link.audience);
        let fresh = || {
            Connection::new(
                shared,
                audience,
                Channel::Http(Session::new(replicas, pinned)),
            )
        };
        let is_final = |failure: &Failure| {
            failure.is_about_credentials()
                || matches!(failure, Failure::Unreachable(_) | Failure::Withheld(_))
        };
        let [first, second] = self.openings();

        let connection = fresh();
        let limit = if first.may_meet_silence() {
            HTTP_OPENING / 2
        } else {
            HTTP_OPENING
        };
        let refusal = match within(limit, self.offer(&connection, first)).await {
            Ok(negotiated) => return conclude(connection, negotiated).await,
            Err(failure) if is_final(&failure) => return Err(failure),
            Err(failure) => failure,
        };
        let connection = fresh();
        let offered = match refusal {
            // A transient fault doesn't prove which revision the upstream speaks.
            _ if refusal.is_broken_exchange() => self.offer(&connection, second).await,
            _ => self.fall_back(&connection, second).await,
        };
        let refusal = match offered {
            Ok(negotiated) => return conclude(connection, negotiated).await,
            Err(failure) if is_final(&failure) || !failure.may_mean_old_transport() => {
                return Err(refusal.or_later(failure));
            }
            Err(failure) => refusal.or_later(failure),
        };
        let connection = old_sse::connect(shared, audience, replicas, pinned)
            .await
            .map_err(|failure| match failure {
                Failure::NoReply(_) => refusal,
                Failure::Status(_) => refusal.or_later(failure),
                failure => failure,
            })?;
        let closer = connection.closed.clone().drop_guard();
        let negotiated = self
            .offer(&connection, Opening::for_old_transport())
            .await?;
        closer.disarm();
        conclude(connection, negotiated).await
    }

    fn openings(&self) -> [Opening; 2] {
        Opening::order(&self.profile, *self.upstream.shared.proven.lock())
    }

    /// An opening that works after the other was refused is tried first from then on.
    async fn fall_back(
        &self,
        connection: &Arc<Connection>,
        opening: Opening,
    ) -> Result<Negotiated, Failure> {
        let negotiated = self.offer(connection, opening).await?;
        *self.upstream.shared.proven.lock() = Some(opening);
        Ok(negotiated)
    }

    async fn offer(
        &self,
        connection: &Arc<Connection>,
        opening: Opening,
    ) -> Result<Negotiated, Failure> {
        let principal = self.link.audience.principal();
        let mut ticket = connection.request(Recipient::default(), principal, None, |id| {
            opening.request(id, &self.profile)
        });
        opening
            .read(&ticket.reply().await?)
            .map_err(Failure::BadAnswer)
    }
}

async fn conclude(
    connection: Arc<Connection>,
    negotiated: Negotiated,
) -> Result<Arc<Live>, Failure> {
    connection.negotiated.get_or_init(|| negotiated.clone());
    let _closer = connection.closed.clone().drop_guard();
    let live = Arc::new(Live {
        connection: connection.clone(),
        negotiated,
        log_level: Mutex::default(),
        has_had_calls: AtomicBool::new(false),
        extensions: Mutex::default(),
        _closer,
    });
    if let Some(confirmation) = live.negotiated.confirmation() {
        // Some servers answer a notification with an error, and work all the same.
        if let Err(failure @ (Failure::Unreachable(_) | Failure::TimedOut)) =
            connection.tell(confirmation).await
        {
            return Err(failure);
        }
    }
    connection
        .shared
        .services
        .goodbyes
        .clone()
        .spawn(async move {
            if let Channel::Http(session) = &connection.channel {
                connection.closed.cancelled().await;
                let _late = timeout(GOODBYE, session.delete(&connection)).await;
            }
        });
    Ok(live)
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    timeout(limit, work).await.unwrap_or(Err(Failure::TimedOut))
}
