//! The tools' results. The types give the output schemas; each also has a brief text.

use schemars::JsonSchema;
use serde::Serialize;
use toolward_kb::web::WebResults;
use toolward_kb::{BaseSummary, Found, Recalled, Stats};

pub trait Reply: JsonSchema + Serialize {
    /// For clients that show a model only the text.
    fn brief(&self) -> String;
}

#[derive(JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Bases {
    pub knowledge_bases: Vec<BaseSummary>,
}

#[derive(JsonSchema, Serialize)]
pub(super) struct Remembered {
    pub id: String,
}

#[derive(JsonSchema, Serialize)]
pub(super) struct Forgotten {
    pub id: String,
}

impl Reply for Found {
    fn brief(&self) -> String {
        let passages = self.passages.iter().map(|hit| {
            let place = hit
                .page
                .map_or_else(|| hit.heading.clone(), |page| format!("page {page}"));
            let source = format!("{} (score {:.2}) {place}", hit.uri, hit.score);
            format!("{}\n{}", source.trim_end(), hit.text)
        });
        with_notice(
            numbered(passages, "No passage matches."),
            self.notice.as_deref(),
        )
    }
}

impl Reply for Stats {
    fn brief(&self) -> String {
        let model = match self.model.as_ref().zip(self.dimension) {
            Some((name, dimension)) => format!("{name}, {dimension} dimensions"),
            None => "none".to_owned(),
        };
        let Self {
            documents,
            chunks,
            embedded_chunks,
            store,
            ..
        } = self;
        let search = self.search.join(", ");
        format!(
            "Documents: {documents}. Chunks: {chunks} ({embedded_chunks} embedded). Model: {model}. Store: {store}. Search: {search}."
        )
    }
}

impl Reply for Bases {
    fn brief(&self) -> String {
        let bases = self.knowledge_bases.iter().map(|base| {
            let mut lines = vec![format!(
                "{} (documents: {}, chunks: {})",
                base.id, base.documents, base.chunks
            )];
            lines.extend(base.description.iter().chain(&base.files).cloned());
            lines.extend(
                base.problems
                    .iter()
                    .map(|problem| format!("Problem with {}: {}", problem.file, problem.cause)),
            );
            lines.join("\n")
        });
        numbered(bases, "There is no knowledge base.")
    }
}

impl Reply for Remembered {
    fn brief(&self) -> String {
        format!("Stored, with the id {}.", self.id)
    }
}

impl Reply for Forgotten {
    fn brief(&self) -> String {
        "Forgotten.".to_owned()
    }
}

impl Reply for Recalled {
    fn brief(&self) -> String {
        let notes = self
            .memories
            .iter()
            .map(|note| format!("{} (id {})\n{}", note.stored_at, note.id, note.content));
        with_notice(numbered(notes, "No note matches."), self.notice.as_deref())
    }
}

impl Reply for WebResults {
    fn brief(&self) -> String {
        let pages = self
            .results
            .iter()
            .map(|page| format!("{} {}\n{}", page.url, page.title, page.content));
        numbered(pages, "No page matches.")
    }
}

fn numbered(items: impl Iterator<Item = String>, if_none: &str) -> String {
    let items: Vec<String> = (1..)
        .zip(items)
        .map(|(number, item)| format!("[{number}] {item}"))
        .collect();
    if items.is_empty() {
        if_none.to_owned()
    } else {
        items.join("\n\n")
    }
}

fn with_notice(list: String, notice: Option<&str>) -> String {
    match notice {
        Some(notice) => format!("{list}\n\n{notice}"),
        None => list,
    }
}
