//! The gateway's tasks, and how long the finished ones are kept.
//!
//! A running task is charged to the memory budget as any call is. A finished task's request and
//! result count against one bound over all callers.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use toolward_protocol::{Frame, Refusal, Sent, TaskEnding};

use crate::budget::{self, Account, Charge};
use crate::upstream::{Question, Untrusted};

const MAX_PER_CALLER: usize = 256;
const MAX_BYTES_PER_CALLER: usize = 64 << 20;
/// What a finished task takes beside its request and its result.
const OVERHEAD: usize = 1 << 10;
const DEFAULT_TTL: Duration = Duration::from_secs(3600);
const LONGEST_TTL: Duration = Duration::from_secs(24 * 3600);

/// `C` is the call that made a task. By the caller's id, oldest first.
pub(crate) struct Tasks<C>(Mutex<HashMap<String, Vec<Kept<C>>>>);

struct Kept<C> {
    task: Arc<Task<C>>,
    /// `None` while the task runs.
    charge: Option<Charge>,
    /// Whether the task has ended with a result that its caller has yet to read.
    is_unread: bool,
}

pub(crate) struct Task<C> {
    pub(crate) id: String,
    pub(crate) call: C,
    pub(crate) created: Timestamp,
    pub(crate) ttl: Duration,
    /// Asks the task's call to stop.
    pub(crate) cancel: CancellationToken,
    pub(crate) state: watch::Sender<TaskState>,
    caller: String,
    expires: Instant,
}

#[derive(Default)]
pub(crate) struct TaskState {
    pub(crate) updated: Timestamp,
    pub(crate) message: Option<Untrusted<Arc<str>>>,
    pub(crate) questions: Vec<Question>,
    /// Set once the call has ended, and has given back all that it took.
    pub(crate) ending: Option<TaskEnding>,
    /// `None` until then, and for a task that was cancelled.
    pub(crate) outcome: Option<TaskOutcome>,
}

/// The upstream's reply; or why there is none, and whether the call was sent.
pub(crate) type TaskOutcome = Result<KeptReply, (Refusal, Sent)>;

#[derive(Clone)]
pub(crate) struct KeptReply {
    pub(crate) frame: Untrusted<Frame>,
    /// `None` for a reply that is kept as it came. A reply that `max_result` cuts is kept masked and
    /// cut, and this is how much `redact` found of each kind.
    pub(crate) findings: Option<BTreeMap<Arc<str>, u64>>,
}

impl<C> Default for Tasks<C> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<C> Tasks<C> {
    /// Whether the caller may have one more task. Its unread results may take no more than stays
    /// free of the bound, so there is always room for a caller who has few.
    pub(crate) fn has_room(&self, caller: &str) -> bool {
        let all = self.0.lock();
        let Some(tasks) = all.get(caller) else {
            return true;
        };
        let unread = |tasks: &Vec<Kept<C>>| bytes(tasks.iter().filter(|kept| kept.is_unread));
        let running = tasks.iter().filter(|kept| kept.charge.is_none()).count();
        let (own, bound) = (unread(tasks), budget::retained_bound());
        // The first test spares a look at every caller while the bound is far off.
        let fits = own + Account::TASKS.bytes() <= bound
            || own <= bound.saturating_sub(all.values().map(unread).sum());
        running < MAX_PER_CALLER && fits
    }

    /// It never refuses, since the call has been sent by now. Ask [`Self::has_room`] before that.
    pub(crate) fn add(
        &self,
        caller: String,
        id: String,
        call: C,
        ttl: Option<Duration>,
    ) -> Arc<Task<C>> {
        let mut all = self.0.lock();
        let tasks = all.entry(caller.clone()).or_default();
        while tasks.len() >= MAX_PER_CALLER && evict_one(tasks) {}
        let (created, ttl) = (
            Timestamp::now(),
            ttl.unwrap_or(DEFAULT_TTL).clamp(DEFAULT_TTL, LONGEST_TTL),
        );
        let task = Arc::new(Task {
            id,
            call,
            created,
            ttl,
            caller,
            cancel: CancellationToken::new(),
            state: watch::Sender::new(TaskState {
                updated: created,
                ..TaskState::default()
            }),
            expires: Instant::now() + ttl,
        });
        tasks.push(Kept {
            task: task.clone(),
            charge: None,
            is_unread: false,
        });
        task
    }

    pub(crate) fn find(&self, caller: &str, id: &str) -> Option<Arc<Task<C>>> {
        let all = self.0.lock();
        let kept = all.get(caller)?.iter().find(|kept| kept.task.id == id)?;
        kept.task.is_live().then(|| kept.task.clone())
    }

    pub(crate) fn of(&self, caller: &str) -> Vec<Arc<Task<C>>> {
        let all = self.0.lock();
        let tasks = all.get(caller).into_iter().flatten().map(|kept| &kept.task);
        tasks.filter(|task| task.is_live()).cloned().collect()
    }

    /// Ends a task whose call takes `call_size` bytes, and makes room for what it keeps.
    pub(crate) fn finish(
        &self,
        task: &Task<C>,
        call_size: usize,
        ending: TaskEnding,
        outcome: Option<TaskOutcome>,
    ) {
        let outcome = outcome.map(|outcome| {
            outcome.map(|reply| KeptReply {
                frame: reply.frame.uncharged(),
                ..reply
            })
        });
        let result_size = outcome
            .iter()
            .flatten()
            .map(|reply| reply.frame.size())
            .sum::<usize>();
        let mut charge = Account::TASKS.charge();
        charge.force(call_size + result_size + OVERHEAD);

        let mut all = self.0.lock();
        if let Some(tasks) = all.get_mut(&task.caller) {
            while bytes(tasks.iter()) + charge.bytes() > MAX_BYTES_PER_CALLER && evict_one(tasks) {}
            while evict_past_bound(&mut all) {}
            if let Some(kept) = kept_mut(&mut all, task) {
                (kept.charge, kept.is_unread) = (Some(charge), outcome.is_some());
            }
        }
        task.update(|state| {
            state.questions.clear();
            (state.ending, state.outcome) = (Some(ending), outcome);
        });
    }

    /// A result that has been read is the first to go when room is needed.
    pub(crate) fn note_read(&self, task: &Task<C>) {
        if let Some(kept) = kept_mut(&mut self.0.lock(), task) {
            kept.is_unread = false;
        }
    }

    pub(crate) fn drop_expired(&self) {
        self.0.lock().retain(|_, tasks| {
            let expired = tasks.extract_if(.., |kept| !kept.task.is_live());
            expired.for_each(|kept| kept.task.cancel.cancel());
            !tasks.is_empty()
        });
    }
}

impl<C> Task<C> {
    /// Also drops the questions that the upstream has withdrawn.
    pub(crate) fn update(&self, change: impl FnOnce(&mut TaskState)) {
        self.state.send_modify(|state| {
            change(state);
            state.questions.retain(|question| !question.is_withdrawn());
            state.updated = Timestamp::now();
        });
    }

    /// The open questions, which whoever takes them is to put to the client.
    pub(crate) fn take_questions(&self) -> Vec<Question> {
        let mut questions = Vec::new();
        self.state.send_if_modified(|state| {
            questions = std::mem::take(&mut state.questions);
            false
        });
        questions.retain(|question| !question.is_withdrawn());
        questions
    }

    fn is_live(&self) -> bool {
        self.expires > Instant::now()
    }
}

type ByCaller<C> = HashMap<String, Vec<Kept<C>>>;

fn kept_mut<'a, C>(all: &'a mut ByCaller<C>, task: &Task<C>) -> Option<&'a mut Kept<C>> {
    (all.get_mut(&task.caller)?.iter_mut()).find(|kept| kept.task.id == task.id)
}

fn bytes<'a, C: 'a>(tasks: impl Iterator<Item = &'a Kept<C>>) -> usize {
    tasks
        .filter_map(|kept| kept.charge.as_ref())
        .map(Charge::bytes)
        .sum()
}

/// Drops the oldest finished task that has been read, or else the oldest unread one. Says whether
/// there was any.
fn evict_one<C>(tasks: &mut Vec<Kept<C>>) -> bool {
    let finished = tasks
        .iter()
        .enumerate()
        .filter(|(_, kept)| kept.charge.is_some());
    let chosen = finished
        .min_by_key(|(_, kept)| kept.is_unread)
        .map(|(index, _)| index);
    chosen.map(|index| tasks.remove(index)).is_some()
}

/// Drops one finished task if they take too much, and says whether it did. Past the bound, it is a
/// task that has been read. Tasks that were running when the bound filled may still end, so an
/// unread result goes only a third past the bound, and from the caller who keeps most.
fn evict_past_bound<C>(all: &mut ByCaller<C>) -> bool {
    let (used, bound) = (Account::TASKS.bytes(), budget::retained_bound());
    if used <= bound {
        return false;
    }
    let read = |tasks: &[Kept<C>]| bytes(tasks.iter().filter(|kept| !kept.is_unread));
    let heaviest = (all.values_mut()).max_by_key(|tasks| (read(tasks), bytes(tasks.iter())));
    heaviest
        .filter(|tasks| read(tasks) > 0 || used > bound + bound / 3)
        .is_some_and(evict_one)
}
