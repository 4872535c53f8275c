//! Real models against the figures that their makers publish, and search with scripted models.

#![cfg(test)]

use std::path::Path;

use anyhow::Result;
use toolward_kb::models::{Baseline, Choice, Embed, Hub, Models, Prefixes, Rerank};
use toolward_kb::{Extractor, Library, Method, Search, Store};

#[test]
fn the_models_give_the_numbers_that_sentence_transformers_publishes() {
    let hub = Hub {
        url: "https://huggingface.co".to_owned(),
        token: None,
        cache: Path::new(env!("CARGO_TARGET_TMPDIR")).join("models"),
        observe: |_, _, body| body,
    };
    let choice = Choice {
        embedder: hub
            .embedder("sentence-transformers/all-MiniLM-L6-v2")
            .unwrap(),
        reranker: Some(hub.reranker("cross-encoder/ms-marco-MiniLM-L6-v2").unwrap()),
        prefixes: Prefixes::default(),
    };
    let models = choice.load().unwrap();

    // From the quickstart of Sentence Transformers.
    let weather = models
        .embedder
        .embed_question("The weather is lovely today.")
        .unwrap();
    for (text, published) in [
        ("It's so sunny outside!", 0.6660),
        ("He drove to the stadium.", 0.1046),
    ] {
        let other = models.embedder.embed_passage(text).unwrap();
        let cosine: f32 = weather.iter().zip(other).map(|(x, y)| x * y).sum();
        assert!((cosine - published).abs() < 1e-3, "{text}: {cosine}");
    }

    // From the reranker's model card.
    let reranker = models.reranker.unwrap();
    let score = reranker
        .score(
            "How many people live in Berlin?",
            "Berlin is well known for its museums.",
        )
        .unwrap();
    assert!((score + 4.320_078).abs() < 1e-3, "{score}");
}

#[test]
fn the_reranker_orders_the_top_three_and_the_close_calls_and_no_others() {
    assert_eq!(
        ranked(&["0.9 -3", "0.85 1", "0.8 -1", "0.75 2", "0.3 unasked"]),
        ["0.85 1", "0.75 2", "0.9 -3", "0.8 -1", "0.3 unasked"]
    );
}

#[test]
fn the_reranker_is_asked_about_no_further_close_call_once_it_is_convinced() {
    assert_eq!(
        ranked(&["0.9 -3", "0.85 5", "0.8 -3", "0.79 unasked"]),
        ["0.85 5", "0.9 -3", "0.8 -3", "0.79 unasked"]
    );
}

#[test]
fn the_best_passage_by_keyword_is_reranked_however_far_its_meaning_is() {
    let found = ranked(&[
        "0.9 -5",
        "0.85 -5",
        "0.8 -5",
        "0.5 unasked",
        "0.1 8 question",
    ]);
    assert_eq!(found[0], "0.1 8 question");
}

#[test]
fn a_documents_further_passages_yield_to_other_documents_that_are_nearly_as_good() {
    let long = "# a\n0.9 1\n# b\n0.89 1\n# c\n0.88 1";
    assert_eq!(
        ranked(&[long, "0.8 1", "0.75 1", "0.1 unasked"])[..4],
        ["0.9 1", "0.8 1", "0.75 1", "0.89 1"]
    );
}

#[test]
fn nothing_is_relevant_only_if_meaning_keywords_and_the_reranker_agree() {
    assert!(ranked(&["0.2 -7", "0.1 -6"]).is_empty());
    for relevant in ["0.5 -7", "0.2 0", "0.1 -7 question"] {
        assert_eq!(ranked(&[relevant]), [relevant]);
    }
}

#[test]
fn a_passage_among_many_must_be_nearer_to_count_as_relevant() {
    assert_eq!(ranked(&["0.45 -7"; 3]).len(), 3);
    assert!(ranked(&["0.45 -7"; 150]).is_empty());
}

/// Each file's passages. A passage's text is its cosine with the question, then its score from the
/// reranker.
fn ranked(passages: &[&str]) -> Vec<String> {
    let (documents, state) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    for (n, passage) in passages.iter().enumerate() {
        std::fs::write(documents.path().join(format!("{n}.md")), passage).unwrap();
    }
    let extractor = Extractor {
        program: env!("CARGO_BIN_EXE_toolward-kb").into(),
        seconds: 60,
    };
    let library = Library::open(
        documents.path(),
        Some(state.path()),
        Store::Embedded,
        extractor,
    )
    .unwrap();
    library.refresh(&()).unwrap();
    let models = Models {
        embedder: Box::new(Scripted),
        reranker: Some(Box::new(Scripted)),
        fingerprint: "scripted".to_owned(),
        baseline: Baseline {
            cosine: 0.0,
            log_odds: -7.0,
        },
    };
    library.attach(models).unwrap();
    library.embed(&()).unwrap();
    let search = Search {
        question: "question",
        method: Method::Hybrid,
        limit: 10,
        min_score: 0.0,
    };
    let hits = library.view(None).search(&search).unwrap().passages;
    assert!(hits.is_sorted_by(|a, b| a.score >= b.score));
    hits.into_iter().map(|hit| hit.text).collect()
}

struct Scripted;

/// A number of the passage's own line, which follows any heading.
fn field(text: &str, place: usize) -> Result<f32> {
    let line = text.lines().last().unwrap();
    Ok(line.split(' ').nth(place).unwrap().parse()?)
}

impl Embed for Scripted {
    fn name(&self) -> &str {
        "scripted"
    }

    fn dimension(&self) -> usize {
        2
    }

    fn embed_question(&self, _: &str) -> Result<Vec<f32>> {
        Ok(vec![1.0, 0.0])
    }

    fn embed_passage(&self, text: &str) -> Result<Vec<f32>> {
        let cosine: f32 = field(text, 0)?;
        Ok(vec![cosine, cosine.acos().sin()])
    }
}

impl Rerank for Scripted {
    fn name(&self) -> &str {
        "scripted"
    }

    fn score(&self, _: &str, passage: &str) -> Result<f32> {
        field(passage, 1)
    }
}
