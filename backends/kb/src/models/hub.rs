//! Gets models from the Hugging Face hub or a folder.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use toolward_encoder::{Embedder, Reranker};
use ureq::Body;
use url::Url;

use super::{Source, prefixes};
use crate::{disk, web};

const MAX_REDIRECTS: usize = 10;

type Download = Box<dyn Read>;

/// Where models come from and are kept.
pub struct Hub {
    pub url: String,
    pub token: Option<String>,
    pub cache: PathBuf,
    /// Wraps each download, given its name and size, to show its progress.
    pub observe: fn(String, Option<u64>, Download) -> Download,
}

impl Hub {
    /// `model` is a folder, or a name on the hub.
    pub fn embedder(&self, model: &str) -> Result<Source> {
        self.fetch(model, Embedder::FILES, &[prefixes::FILE])
    }

    pub fn reranker(&self, model: &str) -> Result<Source> {
        self.fetch(model, Reranker::FILES, &[])
    }

    /// A model may lack the `optional` files. They are asked for only with the rest, so a model that
    /// is here needs no network.
    fn fetch(&self, model: &str, files: &[&str], optional: &[&str]) -> Result<Source> {
        if let Ok(folder) = Path::new(model).canonicalize() {
            let name = folder
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            return Ok(Source {
                name,
                origin: folder.to_string_lossy().into_owned(),
                folder,
            });
        }
        let is_word = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_name = model
            .split_once('/')
            .is_some_and(|(owner, name)| is_word(owner) && is_word(name));
        ensure!(
            is_name,
            "{model} is neither a folder nor a name on the hub, such as OWNER/MODEL"
        );
        let folder = std::path::absolute(self.cache.join(model))?;
        let is_here = files.iter().all(|file| folder.join(file).exists());
        for file in optional.iter().chain(files).filter(|_| !is_here) {
            // Another process may be fetching the same file.
            let _lock = disk::lock(&self.cache.join(".lock"))?;
            if folder.join(file).exists() {
                continue;
            }
            let url = format!(
                "{}/{model}/resolve/main/{file}",
                self.url.trim_end_matches('/')
            );
            match self.download(&url, format!("{model} {file}"), &folder.join(file)) {
                Err(error)
                    if optional.contains(file)
                        && matches!(
                            error.downcast_ref(),
                            Some(ureq::Error::StatusCode(401 | 403 | 404))
                        ) => {}
                outcome => outcome.with_context(|| format!("can't download {url}"))?,
            }
        }
        Ok(Source {
            name: model.to_owned(),
            origin: model.to_owned(),
            folder,
        })
    }

    fn download(&self, url: &str, label: String, path: &Path) -> Result<()> {
        let body = self.get(Url::parse(url)?)?;
        let mut reader = (self.observe)(label, body.content_length(), Box::new(body.into_reader()));
        disk::write(path, |file| std::io::copy(&mut reader, file).map(drop))
    }

    /// The hub redirects to itself for small files and renamed models, and to a CDN for the rest.
    /// Only the hub gets the token. ureq can keep it for a host, but then on every port of that host.
    fn get(&self, mut url: Url) -> Result<Body> {
        let agent = web::agent(Duration::from_secs(3600));
        let mut upgraded = url.clone();
        let _ = upgraded.set_scheme("https");
        let own = [url.origin(), upgraded.origin()];
        for _ in 0..=MAX_REDIRECTS {
            let mut request = agent.get(url.as_str()).config().max_redirects(0).build();
            if let Some(token) = self.token.as_ref().filter(|_| own.contains(&url.origin())) {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let response = request.call()?;
            if !response.status().is_redirection() {
                return Ok(response.into_body());
            }
            let location = response.headers().get("location");
            url = url.join(location.context("a redirect names no location")?.to_str()?)?;
        }
        bail!("it redirects more than {MAX_REDIRECTS} times")
    }
}
