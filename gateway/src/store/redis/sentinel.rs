//! Which server is the master, as Redis Sentinel says.
//!
//! Redis's "Sentinel client spec" has a client ask the sentinels in turn, when it connects. Here each
//! sentinel is asked all the time, and the answer with the highest epoch counts. So a sentinel that
//! hangs delays nothing, one that is behind misleads nobody, and a switch is followed even while the
//! old master still takes writes.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{RedisConnectionInfo, RedisError, RedisResult};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::server::{Address, Server, answering_within, failure, login};
use super::tls::Tls;
use crate::config;

const ASK_EVERY: Duration = Duration::from_millis(250);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

/// Each sentinel's latest answer, or why it gave none. `None` until the first attempt ends.
type Answers = Vec<Option<Result<Master, String>>>;

pub(super) struct Sentinels {
    answers: watch::Sender<Answers>,
    _asking: Vec<AbortOnDropHandle<()>>,
}

/// The master, as one sentinel names it.
#[derive(Clone, PartialEq)]
pub(super) struct Master {
    pub(super) address: Address,
    /// Rises with each failover.
    epoch: u64,
    /// The sentinel has begun to replace this master.
    is_leaving: bool,
}

/// How the sentinels stand to a master.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    /// At least half of them name it, so the others are too few to have replaced it.
    Backed,
    Unknown,
    Leaving,
}

impl Sentinels {
    pub(super) fn ask(settings: &config::Sentinels, tls: Option<&Arc<Tls>>) -> Self {
        let answers = watch::Sender::new(vec![None; settings.each.len()]);
        let (username, password) = (settings.username.as_ref(), settings.password.as_ref());
        let asking = settings.each.iter().enumerate().map(|(place, sentinel)| {
            let server = Server {
                address: Address::Tcp(sentinel.host.clone(), sentinel.port),
                login: login(RedisConnectionInfo::default(), username, password),
                tls: tls.filter(|_| sentinel.is_tls).cloned(),
                tls_name: None,
            };
            let answers = answers.clone();
            let record = move |answer| answers.send_modify(|all| all[place] = Some(answer));
            let name = settings.master.clone();
            AbortOnDropHandle::new(tokio::spawn(keep_asking(server, name, record)))
        });
        Self {
            _asking: asking.collect(),
            answers,
        }
    }

    pub(super) async fn master(&self) -> RedisResult<Master> {
        let are_enough = |answers: &Answers| {
            answers.iter().all(Option::is_some) || 2 * named(answers).count() > answers.len()
        };
        drop(self.answers.subscribe().wait_for(are_enough).await);
        let answers = self.answers.borrow();
        newest(&answers).cloned().ok_or_else(|| {
            let causes = answers.iter().flatten().filter_map(|it| it.clone().err());
            let causes = Vec::from_iter(causes).join("; ");
            failure(format!("no sentinel names a master: {causes}"))
        })
    }

    /// Waits until another server has taken the place of `master`.
    pub(super) async fn replaced(&self, master: &Master) -> RedisError {
        let mut answers = self.answers.subscribe();
        drop(answers.wait_for(|now| is_replaced(master, now)).await);
        failure("the sentinels name another master")
    }

    pub(super) fn standing(&self, master: &Address) -> Standing {
        let answers = self.answers.borrow();
        let naming = || named(&answers).filter(|it| it.address == *master);
        if naming().any(|it| it.is_leaving) {
            Standing::Leaving
        } else if 2 * naming().count() >= answers.len() {
            Standing::Backed
        } else {
            Standing::Unknown
        }
    }
}

fn named(answers: &Answers) -> impl DoubleEndedIterator<Item = &Master> {
    answers.iter().flatten().flatten()
}

/// Of equal epochs, the first in the config's order.
fn newest(answers: &Answers) -> Option<&Master> {
    named(answers).rev().max_by_key(|master| master.epoch)
}

/// Sentinels that are set up afresh count their epochs from 0 again, so a majority also decides.
fn is_replaced(master: &Master, answers: &Answers) -> bool {
    let is_other = |named: &Master| named.address != master.address;
    newest(answers).is_some_and(|newest| is_other(newest) && newest.epoch > master.epoch)
        || named(answers).all(is_other) && 2 * named(answers).count() > answers.len()
}

async fn keep_asking(server: Server, name: String, record: impl Fn(Result<Master, String>)) {
    loop {
        let Err(error) = connect_and_ask(&server, &name, &record).await;
        record(Err(format!("the sentinel at {}: {error}", server.address)));
        sleep(ASK_EVERY).await;
    }
}

async fn connect_and_ask(
    server: &Server,
    name: &str,
    record: &impl Fn(Result<Master, String>),
) -> RedisResult<Infallible> {
    let connecting = server.connect(answering_within(ANSWER_TIMEOUT));
    let connected = tokio::time::timeout(ANSWER_TIMEOUT, connecting).await;
    let connected = connected.unwrap_or_else(|_| Err(failure("timed out")));
    let mut connection = connected.map_err(|error| match error.is_io_error() {
        true => failure(format!("it is unreachable: {error}")),
        false => error,
    })?;
    loop {
        record(Ok(ask(&mut connection.handle, name).await?));
        sleep(ASK_EVERY).await;
    }
}

/// `SENTINEL MASTER` has the epoch, but keeps the old address until a failover's last step. It is
/// asked first, so that a new epoch never comes with the old address.
async fn ask(sentinel: &mut MultiplexedConnection, name: &str) -> RedisResult<Master> {
    let command = |what: &str| redis::cmd("SENTINEL").arg(what).arg(name).clone();
    let state: RedisResult<HashMap<String, String>> = command("MASTER").query_async(sentinel).await;
    if let Err(error) = &state
        && error.is_io_error()
    {
        return Err(failure(format!("it is unreachable: {error}")));
    }
    let address: Option<(String, u16)> = (command("GET-MASTER-ADDR-BY-NAME"))
        .query_async(sentinel)
        .await?;
    let (host, port) =
        address.ok_or_else(|| failure(format!("it knows no master named `{name}`")))?;
    let state = state?;
    let field = |name: &str| state.get(name).map_or("", String::as_str);
    Ok(Master {
        epoch: field("config-epoch").parse().unwrap_or(0),
        is_leaving: field("flags").contains("failover_in_progress")
            && (field("ip"), field("port").parse()) == (&host, Ok(port)),
        address: Address::Tcp(host, port),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn master(port: u16, epoch: u64) -> Master {
        Master {
            address: Address::Tcp("redis".into(), port),
            epoch,
            is_leaving: false,
        }
    }

    #[test]
    fn a_master_is_replaced_by_a_later_epoch_or_by_a_majority_and_never_by_a_sentinel_that_is_behind()
     {
        let (says, down) = (
            |port, epoch| Some(Ok(master(port, epoch))),
            || Some(Err(String::new())),
        );
        for (answers, expected) in [
            ([says(1, 5), says(1, 5), says(2, 6)], true),
            ([down(), down(), says(2, 6)], true),
            ([says(2, 0), says(2, 0), down()], true),
            ([says(2, 4), says(2, 4), says(1, 5)], false),
            ([says(2, 4), down(), down()], false),
            ([says(2, 5), says(1, 5), down()], false),
            ([down(), down(), down()], false),
        ] {
            assert_eq!(is_replaced(&master(1, 5), &answers.into()), expected);
        }
    }
}
