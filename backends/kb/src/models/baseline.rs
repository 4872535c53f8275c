//! Unrelated texts have a cosine near 0 in some models, and over 0.7 in others. Rerankers differ as
//! much. Measuring that lets one blend, one test of relevance and a caller's `minScore` serve every model.

use anyhow::Result;
use toolward_search::similarity;

use super::{Embed, Rerank};

/// What the models say of a question and a passage that have nothing in common.
#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    pub cosine: f32,
    pub log_odds: f32,
}

const QUESTIONS: [&str; 6] = [
    "How do I reset a forgotten password?",
    "When was the railway to the coast opened?",
    "What is the best way to train a puppy?",
    "Which forms do I need for my tax return?",
    "Why does the car make a noise when braking?",
    "Who scored the winning goal in the final?",
];

/// None answers any of the questions.
const PASSAGES: [&str; 6] = [
    "Knead the dough for ten minutes, cover it with a cloth and leave it to rise in a warm place until it has doubled.",
    "Glaciers form where more snow falls in winter than melts in summer. Their weight carves valleys with steep sides.",
    "The second movement opens with a slow theme for the cellos, which the woodwinds then take up in a minor key.",
    "A hash table maps keys to buckets. When too many buckets are full, it allocates a larger array and moves each entry.",
    "Take one tablet twice a day with water. Tell your doctor if you feel dizzy or if a rash appears.",
    "The tenant pays the rent on the first day of each month, and may not sublet the flat without written consent.",
];

impl Baseline {
    pub(super) fn measure(embedder: &dyn Embed, reranker: Option<&dyn Rerank>) -> Result<Self> {
        Ok(Self {
            cosine: mean_cosine(embedder)?,
            log_odds: reranker.map_or(Ok(0.0), mean_log_odds)?,
        })
    }
}

fn mean_log_odds(reranker: &dyn Rerank) -> Result<f32> {
    let pairs = QUESTIONS.iter().zip(PASSAGES);
    let scores = pairs.map(|(question, passage)| reranker.score(question, passage));
    Ok(scores.sum::<Result<f32>>()? / QUESTIONS.len() as f32)
}

fn mean_cosine(embedder: &dyn Embed) -> Result<f32> {
    let mut total = 0.0;
    let passages = PASSAGES
        .iter()
        .map(|text| embedder.embed_passage(text))
        .collect::<Result<Vec<_>>>()?;
    for question in QUESTIONS {
        let question = embedder.embed_question(question)?;
        total += passages
            .iter()
            .map(|passage| similarity(passage, &question))
            .sum::<f32>();
    }
    // Scores are divided by what is left up to 1.
    Ok((total / (QUESTIONS.len() * PASSAGES.len()) as f32).min(0.99))
}
