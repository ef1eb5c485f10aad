//! An HTTP client with the user's proxies, certificates and credentials.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Certificate, Client, NoProxy, Proxy, Request, Response, Url};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};

use super::credentials::Credentials;
use super::settings;
use crate::libtorch::cache::entries;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// In `unverified_hosts`, stands for all of them.
pub const EVERY_HOST: &str = "*";

#[derive(Default)]
pub struct Network {
    /// Each proxy with what it serves: `scheme://host`, a scheme, or `all`. These override the environment's.
    pub proxies: Vec<(String, Url)>,
    /// A file or folder of certificates, trusted beside the system's.
    pub certificates: Option<PathBuf>,
    /// `host` or `host:port`, whose certificates are not checked.
    pub unverified_hosts: Vec<String>,
    pub connect_timeout: Option<Duration>,
    pub read_timeout: Option<Duration>,
    pub is_offline: bool,
}

/// A proxy may be given without its scheme. The error does not quote it, as it may hold a password.
pub fn proxy_url(text: &str) -> Result<Url> {
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    let url = url.context("it is not a valid proxy URL")?;
    ensure!(["http", "https"].contains(&url.scheme()), "only http and https proxies are supported");
    Ok(url)
}

impl Network {
    pub fn client(self, credentials: Credentials) -> Result<ClientWithMiddleware> {
        // This fails only if an earlier client has installed it.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but compiles much faster than aws-lc")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let from_environment =
            || ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].into_iter().find_map(settings::path_variable);
        let bundle = self.certificates.clone().or_else(from_environment);
        let certificates = bundle.as_deref().map(read_certificates).transpose()?.unwrap_or_default();
        let verifying = self.builder()?.tls_certs_merge(certificates).build().context("cannot set up TLS")?;
        let policy = RequestPolicy {
            credentials,
            unverified_client: self.builder()?.tls_danger_accept_invalid_certs(true).build()?,
            unverified_hosts: self.unverified_hosts,
            is_offline: self.is_offline,
        };
        Ok(ClientBuilder::new(verifying).with(policy).build())
    }

    fn builder(&self) -> Result<reqwest::ClientBuilder> {
        let builder = Client::builder()
            .user_agent(concat!("torchleak/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(self.connect_timeout.unwrap_or(CONNECT_TIMEOUT))
            .read_timeout(self.read_timeout.unwrap_or(READ_TIMEOUT));
        if self.proxies.is_empty() {
            return Ok(builder);
        }
        // The first that matches is used, and naming any turns off reqwest's own reading of the environment.
        let mut proxies = self.proxies.clone();
        proxies.sort_by_key(|(target, _)| (!target.contains("://"), target == "all"));
        proxies.extend(["http", "https", "all"].into_iter().filter_map(|scheme| {
            let name = format!("{scheme}_proxy");
            let text = settings::variable(&name).or_else(|| settings::variable(&name.to_uppercase()))?;
            Some((scheme.to_owned(), proxy_url(&text).ok()?))
        }));
        proxies.into_iter().try_fold(builder, |builder, (target, address)| Ok(builder.proxy(proxy(target, address)?)))
    }
}

fn proxy(target: String, address: Url) -> Result<Proxy> {
    let proxy = match target.as_str() {
        "http" => Proxy::http(address)?,
        "https" => Proxy::https(address)?,
        "all" => Proxy::all(address)?,
        _ => {
            let is_target = move |url: &Url| Some(format!("{}://{}", url.scheme(), url.host_str()?) == target);
            return Ok(Proxy::custom(move |url| is_target(url)?.then(|| address.clone())));
        }
    };
    Ok(proxy.no_proxy(NoProxy::from_env()))
}

fn read_certificates(path: &Path) -> Result<Vec<Certificate>> {
    let read = |file: &Path| anyhow::Ok(Certificate::from_pem_bundle(&fs::read(file)?)?);
    let certificates = match path.is_dir() {
        true => entries(path).iter().filter_map(|file| read(file).ok()).flatten().collect(),
        false => read(path).with_context(|| format!("cannot read the certificates in {}", path.display()))?,
    };
    ensure!(!certificates.is_empty(), "{} holds no certificate in PEM form", path.display());
    Ok(certificates)
}

/// Every request passes through here, rattler's included.
struct RequestPolicy {
    credentials: Credentials,
    /// Accepts any certificate.
    unverified_client: Client,
    unverified_hosts: Vec<String>,
    is_offline: bool,
}

#[async_trait::async_trait]
impl Middleware for RequestPolicy {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        if self.is_offline {
            return Err(anyhow!("conda's `offline` setting forbids a download").into());
        }
        let host = request.url().host_str().unwrap_or_default().to_owned();
        let with_port = format!("{host}:{}", request.url().port_or_known_default().unwrap_or_default());
        let is_unverified = self.unverified_hosts.iter().any(|name| [EVERY_HOST, &host, &with_port].contains(&&**name));
        self.credentials.authorize(&mut request);
        match is_unverified {
            true => Ok(self.unverified_client.execute(request).await?),
            false => next.run(request, extensions).await,
        }
    }
}
