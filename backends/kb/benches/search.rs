//! Search at 100,000 chunks, apart from the model's time: `cargo bench -p toolward-kb`.
//!
//! The text and the vectors are synthetic. Words and characters are drawn by Zipf's law, for the
//! questions too, so a question has very common terms as a real one does. Half the text is Chinese.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;
use toolward_kb::models::{Baseline, Embed, Models};
use toolward_kb::{Extractor, Filters, Library, Method, Search, Store};

const FILES: usize = 1000;
const SECTIONS: usize = 34;
const QUESTIONS: usize = 200;
const DIMENSION: usize = 384;

fn main() -> Result<()> {
    let (documents, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let mut random = Rng::with_seed(1);
    for file in 0..FILES {
        let mut text = format!("---\ngroup: {}\n---\n", file % 10);
        for _ in 0..SECTIONS {
            text += &format!("# {}\n", sentence(&mut random, file, 3));
            (0..9).for_each(|_| text += &sentence(&mut random, file, 18));
            text += "\n";
        }
        std::fs::write(documents.path().join(format!("{file}.md")), text)?;
    }
    let open = || {
        let extractor = Extractor {
            program: env!("CARGO_BIN_EXE_toolward-kb").into(),
            seconds: 60,
        };
        let library = Library::open(
            documents.path(),
            Some(state.path()),
            Store::Embedded,
            extractor,
        )?;
        library.refresh(&())?;
        library.attach(Models {
            embedder: Box::new(Synthetic),
            reranker: None,
            fingerprint: "synthetic".to_owned(),
            baseline: Baseline {
                cosine: 0.0,
                log_odds: 0.0,
            },
        })?;
        library.embed(&())?;
        anyhow::Ok(library)
    };
    open()?;
    let started = Instant::now();
    let library = open()?;
    println!("opening the finished index: {:.0?}", started.elapsed());
    let view = library.operator_view();
    println!(
        "{} chunks in {} passages",
        view.stats().embedded_chunks,
        view.stats().passages
    );

    let (all, tenth) = (
        Filters::new(),
        Filters::from_iter([("group".to_owned(), serde_json::json!([0, 1]))]),
    );
    let methods = [
        ("keyword", Method::Keywords(&all)),
        ("keyword, filtered", Method::Keywords(&tenth)),
        ("vector", Method::Meaning),
        ("hybrid", Method::Hybrid),
    ];
    for (name, method) in methods {
        let mut times = Vec::new();
        for n in 0..QUESTIONS {
            let question = sentence(&mut random, n, 10);
            let started = Instant::now();
            let found = view.search(&Search {
                question: &question,
                method,
                limit: 10,
                min_score: 0.0,
            })?;
            times.push(started.elapsed());
            ensure!(
                found.passages.len() == 10,
                "{name} found too little for {question}"
            );
        }
        times.sort();
        println!(
            "{name:18} median {:.1?}, p95 {:.1?}",
            times[QUESTIONS / 2],
            times[QUESTIONS * 95 / 100]
        );
    }

    std::fs::write(documents.path().join("0.md"), sentence(&mut random, 0, 18))?;
    let started = Instant::now();
    library.refresh(&())?;
    let embedded = library.embed(&())?;
    println!(
        "after one file changed: {embedded} embedded, in {:.0?}",
        started.elapsed()
    );
    Ok(())
}

/// In English if `parity` is even; else in Chinese, where a word is a character and a half.
fn sentence(random: &mut Rng, parity: usize, words: usize) -> String {
    let mut rank = |vocabulary: f64| vocabulary.powf(random.f64()) as u32;
    if parity.is_multiple_of(2) {
        (0..words)
            .map(|_| format!(" W{}", rank(50_000.0)))
            .chain([". ".to_owned()])
            .collect()
    } else {
        (0..words * 3 / 2)
            .filter_map(|_| char::from_u32(0x4e00 + rank(4000.0)))
            .chain(['。'])
            .collect()
    }
}

struct Synthetic;

impl Embed for Synthetic {
    fn name(&self) -> &str {
        "synthetic"
    }

    fn dimension(&self) -> usize {
        DIMENSION
    }

    fn embed_question(&self, text: &str) -> Result<Vec<f32>> {
        self.embed_passage(text)
    }

    fn embed_passage(&self, text: &str) -> Result<Vec<f32>> {
        let mut random = Rng::with_seed(BuildHasherDefault::<DefaultHasher>::new().hash_one(text));
        let size = (DIMENSION as f32).sqrt().recip();
        Ok((0..DIMENSION)
            .map(|_| if random.bool() { size } else { -size })
            .collect())
    }
}
