//! The tools: their definitions, and the library calls behind them.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResult, ContentBlock, ErrorData, JsonObject, Tool,
    ToolAnnotations,
};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use toolward_kb::web::Tavily;
use toolward_kb::{Caller, Error, Found, Library, Method, Search, View};

use super::arguments::{
    DocSearch, ForgetMemory, KbIds, KbMeta, KeywordSearch, Nothing, Question, RecallMemory,
    StoreMemory, WebSearch,
};
use super::replies::{Bases, Forgotten, Remembered, Reply};
use super::{Answer, blocking};

/// Each tool has its own slots, so that a queue for a slow tool holds up no other.
const CALLS_AT_ONCE: usize = 8;

pub(super) struct Tools(Vec<Arc<ToolSpec>>);

struct ToolSpec {
    definition: Tool,
    run: Box<Run>,
    slots: Arc<Semaphore>,
}

type Run = dyn Fn(&Call, JsonObject) -> Result<CallToolResult, Error> + Send + Sync;

struct Call {
    library: Arc<Library>,
    caller: Option<Caller>,
}

#[derive(PartialEq)]
enum Effect {
    Reads,
    AddsNote,
    DeletesNote,
    ReadsWeb,
}

impl Tools {
    pub(super) fn new(web: Option<Tavily>) -> Self {
        let mut tools = vec![
            entry(
                "searchKnowledgeBase",
                "Search the documents by meaning. Use it for a quick look when the wording may differ from \
                 theirs. Example: {\"question\": \"Can I send back an opened item?\"}",
                Effect::Reads,
                |call, asked: Question| call.answer(&asked, Method::Meaning),
            ),
            entry(
                "askWithRag",
                "Find the passages that best answer a question, by meaning and keywords together, reranked. Use it \
                 first for any question about the documents. It returns passages, or none if none is relevant, and writes no answer. \
                 Example: {\"question\": \"七天无理由退货的条件是什么\"}",
                Effect::Reads,
                |call, asked: Question| call.answer(&asked, Method::Hybrid),
            ),
            entry(
                "getKnowledgeBaseStats",
                "Count the documents and chunks, and name the model and the kinds of search that are on. Use it \
                 when searches find less than you expect. Example: {}",
                Effect::Reads,
                |call, _: Nothing| Ok(call.view(None)?.stats()),
            ),
            entry(
                "doc_search",
                "Search by meaning in the named knowledge bases. Use it when you know which ones hold the answer. \
                 Example: {\"query\": \"battery life\", \"kbIds\": [\"public\"]}",
                Effect::Reads,
                |call, asked: DocSearch| {
                    let search = Search {
                        question: &asked.query,
                        method: Method::Meaning,
                        limit: asked.top_k.0,
                        min_score: 0.0,
                    };
                    call.view(asked.kb_ids)?.search(&search)
                },
            ),
            entry(
                "keyword_search",
                "Search for exact terms, ranked by BM25. Use it for error codes, model numbers and names, or to \
                 filter by front matter. Example: {\"query\": \"E102\", \"filters\": {\"category\": \"技术文档\"}}",
                Effect::Reads,
                |call, asked: KeywordSearch| {
                    let method = Method::Keywords(&asked.filters.0);
                    let search = Search {
                        question: &asked.query,
                        method,
                        limit: asked.top_k.0,
                        min_score: 0.0,
                    };
                    call.view(asked.kb_ids)?.search(&search)
                },
            ),
            entry(
                "kb_meta",
                "List the knowledge bases that you may see, and what is in them. Use it to learn the ids for kbIds. \
                 Example: {}",
                Effect::Reads,
                |call, asked: KbMeta| {
                    Ok(Bases {
                        knowledge_bases: call.view(asked.kb_ids)?.summaries(),
                    })
                },
            ),
            entry(
                "store_memory",
                "Keep a private note about the user for later conversations. Use it for lasting facts and \
                 preferences. Example: {\"content\": \"Prefers replies in Chinese\"}",
                Effect::AddsNote,
                |call, note: StoreMemory| {
                    let id = call.library.remember(
                        call.caller.as_ref(),
                        note.user_id.as_deref(),
                        &note.content,
                    )?;
                    Ok(Remembered { id })
                },
            ),
            entry(
                "recall_memory",
                "Find notes that store_memory kept for this user. Use it before asking what they may have said \
                 already. Example: {\"query\": \"preferred language\"}",
                Effect::Reads,
                |call, asked: RecallMemory| {
                    call.library.recall(
                        call.caller.as_ref(),
                        asked.user_id.as_deref(),
                        &asked.query,
                        asked.top_k.0,
                    )
                },
            ),
            entry(
                "forget_memory",
                "Delete one note for good. Use it when a note is wrong or out of date, or the user asks you to \
                 forget. Example: {\"id\": \"9f2c41d07be35a68c0d1e4f7a2b39c85\"}",
                Effect::DeletesNote,
                |call, asked: ForgetMemory| {
                    call.library.forget(
                        call.caller.as_ref(),
                        asked.user_id.as_deref(),
                        &asked.id,
                    )?;
                    Ok(Forgotten {
                        id: asked.id.to_string(),
                    })
                },
            ),
        ];
        tools.extend(web.map(|web| {
            entry(
                "web_search",
                "Search the public web. Use it for recent or outside facts that the documents lack, and put nothing \
                 private in the query. Example: {\"query\": \"latest Rust release\"}",
                Effect::ReadsWeb,
                move |_, asked: WebSearch| web.search(&asked.query, asked.top_k.0),
            )
        }));
        Self(tools)
    }

    pub(super) fn definitions(&self) -> Vec<Tool> {
        self.0.iter().map(|tool| tool.definition.clone()).collect()
    }

    pub(super) async fn call(
        &self,
        library: Arc<Library>,
        caller: Option<Caller>,
        request: CallToolRequestParams,
    ) -> Answer<CallToolResult> {
        let tool = self
            .0
            .iter()
            .find(|tool| tool.definition.name == request.name)
            .cloned();
        let tool = tool.ok_or_else(|| {
            ErrorData::invalid_params(format!("Unknown tool: {}", request.name), None)
        })?;
        let slots = Arc::clone(&tool.slots);
        let outcome = blocking(&slots, move || {
            (tool.run)(
                &Call { library, caller },
                request.arguments.unwrap_or_default(),
            )
        });
        Ok(outcome.await?.unwrap_or_else(|error| {
            let message = match error {
                Error::Refused(message) => message,
                Error::Failed(error) => {
                    tracing::error!("{} failed: {error:#}", request.name);
                    "The knowledge base failed. Its log has the cause.".to_owned()
                }
            };
            CallToolResult::error(vec![ContentBlock::text(message)])
        }))
    }
}

impl Call {
    fn answer(&self, asked: &Question, method: Method) -> Result<Found, Error> {
        let search = Search {
            question: &asked.question,
            method,
            limit: asked.top_k.0,
            min_score: asked.min_score.0,
        };
        self.view(None)?.search(&search)
    }

    fn view(&self, only: Option<KbIds>) -> Result<View, Error> {
        let view = self.library.view(self.caller.as_ref());
        match only {
            Some(KbIds(ids)) => view.narrow(&ids),
            None => Ok(view),
        }
    }
}

fn entry<A: DeserializeOwned + JsonSchema, R: Reply>(
    name: &'static str,
    description: &'static str,
    effect: Effect,
    run: impl Fn(&Call, A) -> Result<R, Error> + Send + Sync + 'static,
) -> Arc<ToolSpec> {
    let annotations = ToolAnnotations::new()
        .read_only(matches!(effect, Effect::Reads | Effect::ReadsWeb))
        .destructive(effect == Effect::DeletesNote)
        .idempotent(true)
        .open_world(effect == Effect::ReadsWeb);
    let definition = Tool::new(
        name,
        description,
        schema::<A>(SchemaSettings::default().with_transform(RecursiveTransform(drop_null))),
    )
    .with_raw_output_schema(schema::<R>(SchemaSettings::default().for_serialize()))
    .with_annotations(annotations);
    let run = move |call: &Call, arguments| {
        let arguments = serde_path_to_error::deserialize(Value::Object(arguments));
        let reply = run(
            call,
            arguments.map_err(|error| Error::Refused(format!("Invalid arguments: {error}")))?,
        )?;
        let mut result = CallToolResult::success(vec![ContentBlock::text(reply.brief())]);
        result.structured_content = Some(serde_json::to_value(reply).map_err(anyhow::Error::from)?);
        Ok(result)
    };
    Arc::new(ToolSpec {
        definition,
        run: Box::new(run),
        slots: Arc::new(Semaphore::new(CALLS_AT_ONCE)),
    })
}

/// The plainest schema, for clients' validators: no references, and none of Rust's number formats.
fn schema<T: JsonSchema>(mut settings: SchemaSettings) -> Arc<JsonObject> {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let settings = settings.with_transform(RecursiveTransform(|schema: &mut Schema| {
        drop(schema.remove("format"))
    }));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    Arc::new(std::mem::take(schema.ensure_object()))
}

/// Removes `null` from an optional argument's types: a client leaves the argument out instead, and
/// several model APIs refuse a list of types.
fn drop_null(schema: &mut Schema) {
    if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
        schema.insert("type".to_owned(), kind);
    }
}
