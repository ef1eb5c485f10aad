//! Downloads and unpacks a libtorch zip. It comes from where PyTorch's wheels do, so pip's network settings apply.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::MultiProgress;
use reqwest::Url;
use reqwest::header::{CONTENT_LENGTH, ETAG, LAST_MODIFIED};
use reqwest_middleware::ClientWithMiddleware;

use super::archive::Archive;
use super::config::PipConfig;
use super::{index, transfer};
use crate::libtorch::download::credentials::Credentials;
use crate::util::terminal;

pub fn zip_file(given: &str) -> PathBuf {
    Url::parse(given)
        .ok()
        .filter(|url| url.scheme() == "file")
        .and_then(|url| url.to_file_path().ok())
        .unwrap_or(given.into())
}

fn connect(address: &str) -> Result<(ClientWithMiddleware, Url, u32)> {
    let (mut url, mut credentials) =
        (Url::parse(address).context("it is not a valid address")?, Credentials::from_netrc()?);
    credentials.take_login(&mut url);
    let config = PipConfig::read()?;
    let retries = config.retries();
    Ok((config.network.client(credentials)?, url, retries))
}

pub async fn zip_version(address: &str) -> Result<Vec<String>> {
    let (client, url, retries) = connect(address)?;
    let (status, headers, ..) = index::fetch(|| client.head(url.clone()), retries).await?;
    ensure!(status.is_success(), "the server answered {status}");
    Ok([ETAG, LAST_MODIFIED, CONTENT_LENGTH].iter().map(|name| format!("{:?}", headers.get(name))).collect())
}

pub async fn unzip(given: &str, folder: &Path) -> Result<()> {
    let file = if given.starts_with("http") && given.contains("://") {
        let (client, url, _) = connect(given)?;
        let link = index::link_to(url);
        terminal::note(terminal::printable(&format!("Fetching {} (once)", link.file_name)));
        transfer::fetch(&client, &link, "libtorch", folder, &MultiProgress::new()).await?.1
    } else {
        File::open(zip_file(given))?
    };
    let _progress = terminal::task("Unpacking libtorch (once)");
    Archive::open("it", file).ok().context("it is not a zip file")?.unpack(folder)
}
