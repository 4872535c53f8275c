//! Follows the folder while serving.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use notify::{RecommendedWatcher, RecursiveMode, Watcher};

use crate::Library;
use crate::folder::Tree;
use crate::models::Choice;

/// Lets a save finish: editors write in several steps.
const SETTLE: Duration = Duration::from_millis(150);
/// For file systems that send no events, such as a network share.
const RESCAN: Duration = Duration::from_secs(30);

impl Library {
    /// Returns once searches can be answered, and keeps the index current from then on.
    /// Uses the models that [`Choice::save`] recorded, and downloads nothing.
    pub fn follow(self: &Arc<Self>) -> Result<()> {
        let (announce, changes) = sync_channel(1);
        // Start watching before the first scan, so that no change falls between the two.
        let watcher = self.watcher(announce.clone()).inspect_err(|error| {
            tracing::warn!("can't watch the folder, so changes take up to {RESCAN:?}: {error}");
        });
        let mut audiences = self.log_access(BTreeMap::new());
        self.refresh(&())?;

        // A thread for each step, so that no long document delays a change to who may see what.
        // A request that finds its channel full is dropped: that step is going to look anyway.
        let (index, index_requests) = sync_channel(1);
        let (embed, embed_requests) = sync_channel(1);
        let library = Arc::clone(self);
        thread::spawn(move || {
            let _alive = (watcher, announce);
            loop {
                if changes.recv_timeout(RESCAN).is_ok() {
                    thread::sleep(SETTLE);
                    let _ = changes.try_recv();
                }
                library.close_changed();
                audiences = library.log_access(audiences);
                let _ = index.try_send(());
            }
        });
        let library = Arc::clone(self);
        thread::spawn(move || library.keep_indexing(&index_requests, &embed));
        let settled = self.try_models();
        if !settled {
            tracing::info!("searching by keyword; `toolward-kb index` adds search by meaning");
        }
        let library = Arc::clone(self);
        thread::spawn(move || library.keep_embedding(&embed_requests, settled));
        Ok(())
    }

    /// Logs who may see each knowledge base, where that isn't as it was `before`, and returns it.
    fn log_access(&self, mut before: BTreeMap<String, String>) -> BTreeMap<String, String> {
        let tree = Tree::new(&self.root);
        let Ok(ids) = tree.ids() else {
            return before;
        };
        let mut now = BTreeMap::new();
        for id in ids {
            let audience = tree.access(&id).to_string();
            match before.remove(&id) {
                None => tracing::info!("the knowledge base {id:?} is visible to {audience}"),
                Some(old) if old == audience => {}
                Some(old) => tracing::warn!(
                    "the knowledge base {id:?} is now visible to {audience}, and was to {old}"
                ),
            }
            now.insert(id, audience);
        }
        for (id, old) in before {
            tracing::info!("the knowledge base {id:?} is gone, and was visible to {old}");
        }
        now
    }

    fn watcher(&self, announce: SyncSender<()>) -> notify::Result<RecommendedWatcher> {
        let on_event = move |event: notify::Result<notify::Event>| {
            // Indexing reads the files, which must not count as a change.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                let _ = announce.try_send(());
            }
        };
        let mut watcher = RecommendedWatcher::new(
            on_event,
            notify::Config::default().with_follow_symlinks(false),
        )?;
        watcher.watch(&self.root.path, RecursiveMode::Recursive)?;
        // Watch the state folder too, to notice when `index` records its models.
        watcher.watch(&self.state, RecursiveMode::NonRecursive)?;
        Ok(watcher)
    }

    fn keep_indexing(&self, requests: &Receiver<()>, embed: &SyncSender<()>) {
        let _ = embed.try_send(());
        for () in requests {
            if let Err(error) = self.refresh(&()) {
                tracing::error!("the index stays as it was: {error:#}");
            }
            let _ = embed.try_send(());
        }
    }

    fn keep_embedding(&self, requests: &Receiver<()>, mut settled: bool) {
        for () in requests {
            settled = settled || self.try_models();
            match self.embed(&()) {
                Ok(0) => {}
                Ok(files) => tracing::info!("files embedded: {files}"),
                Err(error) => tracing::error!("can't embed: {error:#}"),
            }
        }
    }

    /// False if no models are recorded yet. Models that fail to load are not tried again.
    fn try_models(&self) -> bool {
        self.attach_chosen().unwrap_or_else(|error| {
            tracing::error!("searching by keyword only: {error:#}");
            true
        })
    }

    /// Attaches the models that [`Choice::save`] recorded, and says whether there were any.
    pub fn attach_chosen(&self) -> Result<bool> {
        let Some(choice) = Choice::saved(self)? else {
            return Ok(false);
        };
        self.attach(choice.load()?)?;
        Ok(true)
    }
}
