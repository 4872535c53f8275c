//! The library as an MCP server. One handler serves 2026-07-28 and the older revisions, on
//! both transports.

pub mod arguments;
mod changes;
pub mod http;
pub mod identity;
mod prompts;
pub mod replies;
mod resources;
pub mod stdio;
mod tools;

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ErrorData, Extensions, GetPromptRequestParams,
    GetPromptResponse, Implementation, InitializeRequestParams, InitializeResult,
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse,
    ResourceUpdatedNotificationParam, ServerCapabilities, ServerConfig, SubscribeRequestParams,
    SubscriptionFilter, UnsubscribeRequestParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{RoleServer, ServerHandler};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use toolward_kb::web::Tavily;
use toolward_kb::{Caller, Library, View};

use changes::{Audience, Change, Interests};
use tools::Tools;

const INSTRUCTIONS: &str = "Searches a team's documents, in Chinese and English. Start with askWithRag. \
    Each passage names its document by a docs:// URI, which can be read as a resource.";

/// Each read holds a whole document in memory.
const READS_AT_ONCE: usize = 4;

type Context = RequestContext<RoleServer>;
type Answer<T> = Result<T, ErrorData>;

/// What all connections share.
pub struct Service {
    library: Arc<Library>,
    ready: watch::Receiver<bool>,
    tools: Tools,
    reads: Arc<Semaphore>,
}

impl Service {
    /// `ready` turns true when the library can be searched.
    pub fn new(library: Arc<Library>, ready: watch::Receiver<bool>, web: Option<Tavily>) -> Self {
        Self {
            library,
            ready,
            tools: Tools::new(web),
            reads: Arc::new(Semaphore::new(READS_AT_ONCE)),
        }
    }

    async fn library(&self) -> &Arc<Library> {
        // If indexing fails instead, the process is ending.
        let _ = self.ready.clone().wait_for(|ready| *ready).await;
        &self.library
    }
}

#[derive(Clone, Copy)]
enum Transport {
    /// Only the parent process can write to stdin, so the caller that `_meta` names is trusted.
    Stdio,
    /// Anyone can send anything, so only a verified token is trusted to name the caller.
    Http,
}

/// One session, or one request that has no session.
struct Connection {
    service: Arc<Service>,
    transport: Transport,
    interests: Arc<Interests>,
    /// The task that sends change notifications. It ends with the connection.
    announcer: Mutex<JoinSet<()>>,
}

impl Connection {
    fn new(service: Arc<Service>, transport: Transport) -> Self {
        Self {
            service,
            transport,
            interests: Arc::default(),
            announcer: Mutex::default(),
        }
    }

    fn caller(&self, context: &Context) -> Answer<Option<Caller>> {
        match self.transport {
            Transport::Stdio => identity::from_meta(&context.meta),
            Transport::Http => Ok(identity::from_request(&context.extensions)),
        }
    }

    async fn view(&self, context: &Context) -> Answer<View> {
        Ok(self
            .service
            .library()
            .await
            .view(self.caller(context)?.as_ref()))
    }

    fn audience(&self, extensions: &Extensions) -> Audience {
        match self.transport {
            Transport::Stdio => Audience::Everyone,
            Transport::Http => Audience::One(identity::from_request(extensions)),
        }
    }
}

impl ServerHandler for Connection {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_prompts()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_resources_subscribe()
            .enable_tools();
        ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new(
                "toolward-kb",
                env!("CARGO_PKG_VERSION"),
            ))
            .with_instructions(INSTRUCTIONS)
    }

    async fn initialize(
        &self,
        mut request: InitializeRequestParams,
        context: Context,
    ) -> Answer<InitializeResult> {
        let result = self.negotiate_initialize(&request)?;
        // rmcp shapes later replies by this version, so store the negotiated one, not the
        // requested one.
        request.protocol_version = result.protocol_version.clone();
        context.peer.set_peer_info(request);
        Ok(result)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListToolsResult> {
        Ok(ListToolsResult::with_all_items(
            self.service.tools.definitions(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Answer<CallToolResponse> {
        let caller = self.caller(&context)?;
        let library = Arc::clone(self.service.library().await);
        let call = context
            .ct
            .run_until_cancelled(self.service.tools.call(library, caller, request));
        let result = call
            .await
            .ok_or_else(|| ErrorData::internal_error("Cancelled", None))?;
        result.map(Into::into)
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListPromptsResult> {
        Ok(ListPromptsResult::with_all_items(prompts::definitions()))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: Context,
    ) -> Answer<GetPromptResponse> {
        prompts::get(&request.name, &request.arguments.unwrap_or_default()).map(Into::into)
    }

    async fn list_resources(
        &self,
        page: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListResourcesResult> {
        resources::list(
            &self.view(&context).await?,
            page.and_then(|page| page.cursor),
        )
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Answer<ListResourceTemplatesResult> {
        Ok(ListResourceTemplatesResult::with_all_items(vec![
            resources::template(),
        ]))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Answer<ReadResourceResponse> {
        let view = self.view(&context).await?;
        blocking(&self.service.reads, move || {
            resources::read(&view, &request.uri)
        })
        .await?
        .map(Into::into)
    }

    // Before 2026-07-28, a session gets list changes from its start, and subscribes to each
    // resource with a separate request.

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let (service, interests) = (Arc::clone(&self.service), Arc::clone(&self.interests));
        let audience = self.audience(&context.extensions);
        let announce = move |change| {
            let peer = context.peer.clone();
            async move {
                match change {
                    Change::List => peer.notify_resource_list_changed().await.is_ok(),
                    Change::Document(uri) => peer
                        .notify_resource_updated(ResourceUpdatedNotificationParam::new(uri))
                        .await
                        .is_ok(),
                }
            }
        };
        let mut announcer = JoinSet::new();
        announcer.spawn(async move {
            interests
                .follow(service.library().await, audience, announce)
                .await
        });
        *self.announcer.lock() = announcer;
    }

    async fn subscribe(&self, request: SubscribeRequestParams, context: Context) -> Answer<()> {
        self.interests.add(
            self.service.library().await,
            request.uri,
            self.caller(&context)?,
        )
    }

    async fn unsubscribe(&self, request: UnsubscribeRequestParams, context: Context) -> Answer<()> {
        self.interests.remove(request.uri, self.caller(&context)?);
        Ok(())
    }

    // From 2026-07-28, one `subscriptions/listen` request names all the notifications it wants.

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Answer<()> {
        let (context, wanted, sink) = (
            subscription.request_context(),
            subscription.accepted(),
            subscription.sink(),
        );
        let library = self.service.library().await;
        let interests = Interests::default();
        for uri in wanted.resource_subscriptions.iter().flatten() {
            interests.add(library, uri.clone(), self.caller(context)?)?;
        }
        let announce = |change| async move {
            match change {
                Change::List if wanted.resources_list_changed != Some(true) => true,
                Change::List => sink.notify_resource_list_changed().await.is_ok(),
                Change::Document(uri) => sink.notify_resource_updated(uri).await.is_ok(),
            }
        };
        tokio::select! {
            () = interests.follow(library, self.audience(&context.extensions), announce) => Ok(()),
            () = subscription.cancelled() => Ok(()),
        }
    }
}

/// Runs disk and model work off the threads that answer requests. Waits for one of the `slots`.
async fn blocking<T: Send + 'static>(
    slots: &Arc<Semaphore>,
    work: impl FnOnce() -> T + Send + 'static,
) -> Answer<T> {
    let slot = Arc::clone(slots).acquire_owned().await;
    let work = move || {
        // The work owns the slot, because the work goes on even if the request is cancelled.
        let _slot = slot;
        work()
    };
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| ErrorData::internal_error("Internal error", None))
}
