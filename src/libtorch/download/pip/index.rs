//! Lists a project's wheels, from simple indexes (JSON or HTML) and from pip's `find-links`.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use percent_encoding::percent_decode_str;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{StatusCode, Url};
use reqwest_middleware::{ClientWithMiddleware, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;

use super::config::PipConfig;
use super::wheel::{Link, Platform, Wheel};
use crate::libtorch::cache::entries;
use crate::libtorch::download::credentials::{Credentials, redact};
use crate::libtorch::download::{settings, tidy_error, url_below};
use crate::util::terminal;

const ACCEPTED: &str =
    "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1";

const RETRIED: [u16; 5] = [500, 502, 503, 520, 527];
const RETRIED_IF_ASKED: [u16; 3] = [413, 429, 503];
const BACKOFF: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(120);

pub struct PipIndex {
    pub client: ClientWithMiddleware,
    indexes: Vec<Url>,
    find_links: Vec<Url>,
    /// The root of PyTorch's own.
    official: Option<Url>,
    retries: u32,
    platform: Platform,
}

/// As pip does it: after a broken connection or one of a few statuses, at once and then after ever longer pauses.
pub async fn fetch(request: impl Fn() -> RequestBuilder, retries: u32) -> Result<(StatusCode, HeaderMap, Url, String)> {
    let mut tries = 0;
    loop {
        let answer = async {
            let response = request().send().await?;
            anyhow::Ok((response.status(), response.headers().clone(), response.url().clone(), response.text().await?))
        };
        let (answer, backoff) = (answer.await, (BACKOFF * (1 << tries.min(16))).min(MAX_PAUSE) * tries.min(1));
        let pause = answer.as_ref().map_or(Some(backoff), |(status, headers, ..)| {
            let asked = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
            let asked = asked.filter(|_| RETRIED_IF_ASKED.contains(&status.as_u16())).map(Duration::from_secs);
            asked.or(RETRIED.contains(&status.as_u16()).then_some(backoff))
        });
        let Some(pause) = pause.filter(|_| tries < retries) else { return answer };
        tokio::time::sleep(pause.min(MAX_PAUSE)).await;
        tries += 1;
    }
}

impl PipIndex {
    pub fn new() -> Result<PipIndex> {
        let (config, mut credentials) = (PipConfig::read()?, Credentials::from_netrc()?);
        let (mut official, retries) = (config.official_index()?, config.retries());
        let (mut indexes, mut find_links) = (config.indexes(), config.find_links);
        ensure!(!indexes.is_empty() || !find_links.is_empty(), "pip's `no-index` is on, and it has no `find-links`");
        indexes.iter_mut().chain(&mut find_links).chain(&mut official).for_each(|url| credentials.take_login(url));
        let client = config.network.client(credentials)?;
        Ok(PipIndex { client, indexes, find_links, official, retries, platform: Platform::current()? })
    }

    /// `kind` is such as `cpu` or `nightly/cu129`.
    pub fn add_official(&mut self, kind: &str) {
        self.indexes.splice(..0, self.official.iter().map(|root| url_below(root, kind)));
    }

    pub fn locations(&self) -> String {
        self.indexes.iter().chain(&self.find_links).map(Url::as_str).collect::<Vec<_>>().join(" or ")
    }

    /// The project's wheels that run on this machine.
    pub async fn wheels(&self, project: &str) -> Result<Vec<Wheel>> {
        let mut wheels = self.files(project, |link| Wheel::of(link).filter(|wheel| wheel.name == project)).await?;
        wheels.retain(|wheel| self.platform.runs(wheel));
        Ok(wheels)
    }

    /// Those that `read` makes something of. As with pip, an index may fail if another has the project.
    pub async fn files<T>(&self, project: &str, read: impl Fn(Link) -> Option<T>) -> Result<Vec<T>> {
        let page_of = |index| url_below(index, &format!("{project}/"));
        let pages: Vec<_> = self.find_links.iter().cloned().chain(self.indexes.iter().map(page_of)).collect();
        let (mut files, mut failures) = (Vec::new(), Vec::new());
        for (page, links) in pages.iter().zip(join_all(pages.iter().map(|page| self.links(page))).await) {
            match links.with_context(|| format!("cannot read {}", redact(page.as_str()))) {
                Ok(links) => files.extend(links.into_iter().filter_map(&read)),
                Err(failure) => failures.push(failure),
            }
        }
        if files.is_empty() && !failures.is_empty() {
            return Err(failures.remove(0));
        }
        for failure in failures {
            terminal::note(terminal::printable(&format!("warning: {}", tidy_error(failure))));
        }
        Ok(files)
    }

    async fn links(&self, page: &Url) -> Result<Vec<Link>> {
        if page.scheme() == "file" {
            return local_links(page);
        }
        let (status, headers, base, text) =
            fetch(|| self.client.get(page.clone()).header(ACCEPT, ACCEPTED), self.retries).await?;
        // PyTorch's server forbids what it does not have.
        if status == StatusCode::NOT_FOUND || status == StatusCode::FORBIDDEN && page.path().contains("/whl/") {
            return Ok(Vec::new());
        }
        ensure!(status.is_success(), "the server answered {status}");
        let is_json =
            headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).is_some_and(|name| name.contains("json"));
        if is_json { json_links(&text, &base) } else { html_links(&text, &base) }
    }
}

fn local_links(place: &Url) -> Result<Vec<Link>> {
    let path = place.to_file_path().ok().context("it is not on this machine")?;
    let page = if path.is_dir() { path.join("index.html") } else { path.clone() };
    let mut links = match (settings::read_text(&page)?, Url::from_file_path(&page)) {
        (Some(text), Ok(base)) => html_links(&text, &base)?,
        _ => Vec::new(),
    };
    if links.is_empty() {
        links.extend(entries(&path).iter().filter_map(|file| Url::from_file_path(file).ok()).map(link_to));
    }
    Ok(links)
}

pub fn link_to(url: Url) -> Link {
    let last_segment = url.path().rsplit('/').next().unwrap_or_default();
    Link {
        file_name: percent_decode_str(last_segment).decode_utf8_lossy().into_owned(),
        sha256: url.fragment().and_then(|fragment| fragment.strip_prefix("sha256=")).map(str::to_lowercase),
        is_yanked: false,
        url,
    }
}

/// A page from the network must not link to a file on this machine.
fn resolve(base: &Url, reference: &str) -> Option<Url> {
    base.join(reference).ok().filter(|url| url.scheme() != "file" || base.scheme() == "file")
}

fn json_links(text: &str, base: &Url) -> Result<Vec<Link>> {
    #[derive(Deserialize)]
    struct JsonPage {
        files: Vec<JsonFile>,
    }
    #[derive(Deserialize)]
    struct JsonFile {
        filename: String,
        url: String,
        #[serde(default)]
        hashes: HashMap<String, String>,
        /// A boolean, or the reason.
        #[serde(default)]
        yanked: Value,
    }
    let page: JsonPage = serde_json::from_str(text).context("it is not a package index's page")?;
    let link = |file: JsonFile| {
        Some(Link {
            url: resolve(base, &file.url)?,
            file_name: file.filename,
            sha256: file.hashes.get("sha256").map(|digest| digest.to_lowercase()),
            is_yanked: file.yanked == true || file.yanked.is_string(),
        })
    };
    Ok(page.files.into_iter().filter_map(link).collect())
}

fn html_links(text: &str, page: &Url) -> Result<Vec<Link>> {
    let document = tl::parse(text, tl::ParserOptions::default()).context("it is not a package index's page")?;
    let (mut base, mut links) = (page.clone(), Vec::new());
    for tag in document.nodes().iter().filter_map(tl::Node::as_tag) {
        let Some(reference) = tag.attributes().get("href").flatten() else { continue };
        let Some(url) = resolve(&base, &html_escape::decode_html_entities(&reference.as_utf8_str())) else { continue };
        match tag.name().as_utf8_str().to_lowercase().as_str() {
            "base" => base = url,
            "a" => links.push(Link { is_yanked: tag.attributes().contains("data-yanked"), ..link_to(url) }),
            _ => {}
        }
    }
    Ok(links)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn html_links_are_decoded_and_resolved() {
        let page = r#"<html><body><a href="../../whl/torch-2.9.0%2Bcpu-cp312-cp312-linux_x86_64.whl?a=1&amp;b=2#sha256=AB"
            data-requires-python="&gt;=3.9">one</a><br/><a data-yanked href='two.whl'>two</a>
            <a href="file:///three.whl">three</a></body></html>"#;
        let links = html_links(page, &"https://mirror.test/simple/torch/".parse().unwrap()).unwrap();
        let [one, two] = &links[..] else { panic!("{} links", links.len()) };
        assert_eq!(one.file_name, "torch-2.9.0+cpu-cp312-cp312-linux_x86_64.whl");
        assert!(one.url.path().starts_with("/whl/") && one.url.query() == Some("a=1&b=2"));
        assert_eq!((one.sha256.as_deref(), one.is_yanked), (Some("ab"), false));
        assert_eq!((two.sha256.as_deref(), two.is_yanked), (None, true));
    }
}
