//! Downloads a wheel, checks it, and resumes after a dropped connection.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use reqwest::StatusCode;
use reqwest::header::{ACCEPT_ENCODING, RANGE};
use reqwest_middleware::ClientWithMiddleware;
use sha2::{Digest, Sha256};

use super::archive::Archive;
use super::wheel::{Link, Wheel};
use crate::libtorch::Package;
use crate::util::units::hex;

const ATTEMPTS: u32 = 4;
/// The pause before a retry grows by this much with each attempt.
const PAUSE: Duration = Duration::from_millis(250);

struct Transfer {
    /// The file has no name, so that no interruption can leave it behind.
    file: File,
    digest: Sha256,
    bytes: u64,
    bar: ProgressBar,
}

/// `scratch` is a folder with room for the wheel.
pub async fn download(
    client: &ClientWithMiddleware,
    wheel: &Wheel,
    scratch: &Path,
    bars: &MultiProgress,
) -> Result<(Package, Archive)> {
    let (sha256, file) = fetch(client, &wheel.link, &wheel.name, scratch, bars).await?;
    let Wheel { name, version, build, link } = wheel.clone();
    Ok((Package { name, version: version.to_string(), build, sha256 }, Archive::open(&link.file_name, file)?))
}

/// Returns the file's sha256 with it.
pub async fn fetch(
    client: &ClientWithMiddleware,
    link: &Link,
    name: &str,
    scratch: &Path,
    bars: &MultiProgress,
) -> Result<(String, File)> {
    let style = ProgressStyle::with_template("{msg:30} {bar:24} {bytes:>11} of {total_bytes}");
    let bar = ProgressBar::no_length().with_style(style.expect("a valid template")).with_message(name.to_owned());
    let file = tempfile::tempfile_in(scratch).context("cannot write to the cache")?;
    let bar = bars.add(bar.with_finish(ProgressFinish::AndClear));
    let mut transfer = Transfer { file, digest: Sha256::new(), bytes: 0, bar };

    let file_name = &link.file_name;
    let received = match link.url.to_file_path() {
        Ok(path) if link.url.scheme() == "file" => transfer.copy(&path),
        _ => transfer.receive(client, link).await,
    };
    received.with_context(|| format!("cannot download {file_name}"))?;
    let sha256 = hex(&transfer.digest.finalize());
    if let Some(expected) = &link.sha256 {
        ensure!(sha256 == *expected, "{file_name} has the wrong checksum: its sha256 is {sha256}, not {expected}");
    }
    Ok((sha256, transfer.file))
}

impl Transfer {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).context("cannot write to the cache")?;
        self.digest.update(bytes);
        self.bytes += bytes.len() as u64;
        self.bar.set_position(self.bytes);
        Ok(())
    }

    fn restart(&mut self) -> Result<()> {
        (self.digest, self.bytes) = (Sha256::new(), 0);
        self.file.set_len(0).and_then(|()| self.file.rewind()).context("cannot write to the cache")
    }

    fn copy(&mut self, path: &Path) -> Result<()> {
        let (mut source, mut buffer) = (File::open(path)?, vec![0; 1 << 20]);
        self.bar.set_length(source.metadata()?.len());
        loop {
            match source.read(&mut buffer)? {
                0 => return Ok(()),
                count => self.append(&buffer[..count])?,
            }
        }
    }

    async fn receive(&mut self, client: &ClientWithMiddleware, link: &Link) -> Result<()> {
        for attempt in 1..ATTEMPTS {
            if self.attempt(client, link).await?.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(PAUSE * attempt).await;
        }
        self.attempt(client, link).await?.context(format!("gave up after {ATTEMPTS} tries"))
    }

    /// The outer error is permanent. The inner one is transient, and so is worth another attempt.
    async fn attempt(&mut self, client: &ClientWithMiddleware, link: &Link) -> Result<Result<()>> {
        let mut request = client.get(link.url.clone()).header(ACCEPT_ENCODING, "identity");
        if self.bytes > 0 {
            request = request.header(RANGE, format!("bytes={}-", self.bytes));
        }
        let mut response = match request.send().await {
            Ok(response) => response,
            Err(error) => return Ok(Err(error.into())),
        };
        match response.status() {
            StatusCode::PARTIAL_CONTENT => {}
            StatusCode::OK => self.restart()?,
            status => {
                let is_transient = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
                let error = anyhow!("the server answered {status}");
                return if is_transient { Ok(Err(error)) } else { Err(error) };
            }
        }
        if let Some(remaining) = response.content_length() {
            self.bar.set_length(self.bytes + remaining);
        }
        loop {
            match response.chunk().await {
                Ok(Some(chunk)) => self.append(&chunk)?,
                end => return Ok(end.map(drop).context("the download was interrupted")),
            }
        }
    }
}
