//! Downloads a wheel, checks it, and picks up where a cut connection stopped.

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
use super::wheel::Wheel;
use crate::libtorch::Package;
use crate::util::units::hex;

const ATTEMPTS: u32 = 4;
/// Grows by this much with each attempt.
const PAUSE: Duration = Duration::from_millis(250);

enum Failure {
    Passing(anyhow::Error),
    Final(anyhow::Error),
}

struct Transfer {
    /// Has no name, so that no interruption can leave it behind.
    file: File,
    digest: Sha256,
    bytes: u64,
    bar: ProgressBar,
}

/// `scratch` is a folder with room for it.
pub async fn download(
    client: &ClientWithMiddleware,
    wheel: &Wheel,
    scratch: &Path,
    bars: &MultiProgress,
) -> Result<(Package, Archive)> {
    let style = ProgressStyle::with_template("{msg:30} {bar:24} {bytes:>11} of {total_bytes}");
    let bar = ProgressBar::no_length().with_style(style.expect("a valid template")).with_message(wheel.name.clone());
    let file = tempfile::tempfile_in(scratch).context("cannot write to the cache")?;
    let bar = bars.add(bar.with_finish(ProgressFinish::AndClear));
    let mut transfer = Transfer { file, digest: Sha256::new(), bytes: 0, bar };

    let file_name = &wheel.link.file_name;
    let received = match wheel.link.url.to_file_path() {
        Ok(path) if wheel.link.url.scheme() == "file" => transfer.copy(&path),
        _ => transfer.receive(client, wheel).await,
    };
    received.with_context(|| format!("cannot download {file_name}"))?;
    let sha256 = hex(&transfer.digest.finalize());
    if let Some(expected) = &wheel.link.sha256 {
        ensure!(sha256 == *expected, "{file_name} has the wrong checksum: its sha256 is {sha256}, not {expected}");
    }
    let Wheel { name, version, build, .. } = wheel.clone();
    Ok((Package { name, version: version.to_string(), build, sha256 }, Archive::open(file_name, transfer.file)?))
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

    async fn receive(&mut self, client: &ClientWithMiddleware, wheel: &Wheel) -> Result<()> {
        let mut attempt = 1;
        loop {
            match self.attempt(client, wheel).await {
                Ok(()) => return Ok(()),
                Err(Failure::Passing(_)) if attempt < ATTEMPTS => tokio::time::sleep(PAUSE * attempt).await,
                Err(Failure::Passing(error)) => return Err(error.context(format!("gave up after {ATTEMPTS} tries"))),
                Err(Failure::Final(error)) => return Err(error),
            }
            attempt += 1;
        }
    }

    async fn attempt(&mut self, client: &ClientWithMiddleware, wheel: &Wheel) -> Result<(), Failure> {
        let mut request = client.get(wheel.link.url.clone()).header(ACCEPT_ENCODING, "identity");
        if self.bytes > 0 {
            request = request.header(RANGE, format!("bytes={}-", self.bytes));
        }
        let mut response = request.send().await.map_err(|error| Failure::Passing(error.into()))?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => {}
            StatusCode::OK => self.restart().map_err(Failure::Final)?,
            status => {
                let may_pass = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
                let error = anyhow!("the server answered {status}");
                return Err(if may_pass { Failure::Passing(error) } else { Failure::Final(error) });
            }
        }
        if let Some(remaining) = response.content_length() {
            self.bar.set_length(self.bytes + remaining);
        }
        while let Some(chunk) = response.chunk().await.context("the download was cut").map_err(Failure::Passing)? {
            self.append(&chunk).map_err(Failure::Final)?;
        }
        Ok(())
    }
}
