//! Keeps passwords and tokens out of URLs, which get printed and written to the cache, and adds
//! them to each request as it is sent.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use netrc::Netrc;
use percent_encoding::percent_decode_str;
use regex::Regex;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Request, Url};

use super::settings;

/// conda's way to carry a token in a channel's path.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new("/t/[A-Za-z0-9_-]+/").expect("a valid pattern"));
static LOGIN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"://[^/\s]*@").expect("a valid pattern"));
static QUERY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(://[^?\s]*)\?[^\s)]*").expect("a valid pattern"));

pub struct Credentials {
    /// `user:password` for the server of each URL.
    logins: Vec<(Url, Vec<u8>)>,
    /// Each channel without its token, and its path with it.
    tokens: Vec<(Url, String)>,
    netrc: Netrc,
}

impl Credentials {
    pub fn from_netrc() -> Result<Credentials> {
        let file = settings::path_variable("NETRC").unwrap_or_else(|| settings::path("~/.netrc"));
        // The parser's own message quotes the word that it stopped at, which may be a password.
        let netrc = settings::read_text(&file)?.unwrap_or_default().parse();
        let netrc = netrc.map_err(|_| anyhow!("{} is not a valid .netrc file", file.display()))?;
        Ok(Credentials { logins: Vec::new(), tokens: Vec::new(), netrc })
    }

    /// Moves a user name and password out of `url`.
    pub fn take_login(&mut self, url: &mut Url) {
        if url.username().is_empty() && url.password().is_none() {
            return;
        }
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        // These fail only for a URL that cannot have a login.
        let _ = (url.set_username(""), url.set_password(None));
        self.logins.push((url.clone(), percent_decode_str(&login).collect()));
    }

    /// Moves a conda token out of `channel`.
    pub fn take_token(&mut self, channel: &mut Url) {
        let path = channel.path().to_owned();
        if channel.has_host() && TOKEN.is_match(&path) {
            channel.set_path(&TOKEN.replace(&path, "/"));
            self.tokens.push((channel.clone(), path));
        }
    }

    pub fn authorize(&self, request: &mut Request) {
        let url = request.url().clone();
        if let Some(login) = self.login_for(&url) {
            let header = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(login)));
            let mut header = header.expect("base64 is valid in a header");
            header.set_sensitive(true);
            request.headers_mut().entry(AUTHORIZATION).or_insert(header);
        }
        let with_token = self.tokens.iter().find_map(|(channel, path)| {
            let rest = url.path().strip_prefix(channel.path())?;
            (channel.origin() == url.origin()).then(|| format!("{path}{rest}"))
        });
        if let Some(path) = with_token {
            request.url_mut().set_path(&path);
        }
    }

    /// One server may host several indexes, each with its own login.
    fn login_for(&self, url: &Url) -> Option<Vec<u8>> {
        let common_length =
            |index: &Url| index.path().bytes().zip(url.path().bytes()).take_while(|(a, b)| a == b).count();
        let of_server = self.logins.iter().filter(|(index, _)| index.origin() == url.origin());
        if let Some((_, login)) = of_server.max_by_key(|(index, _)| common_length(index)) {
            return Some(login.clone());
        }
        let entry = self.netrc.hosts.get(url.host_str()?).or_else(|| self.netrc.hosts.get("default"))?;
        Some(format!("{}:{}", entry.login, entry.password).into())
    }
}

/// Hides logins, tokens and signatures in the URLs that a message quotes.
pub fn redact(message: &str) -> String {
    let message = LOGIN.replace_all(message, "://");
    let message = QUERY.replace_all(&message, "$1");
    TOKEN.replace_all(&message, "/t/***/").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_loses_every_kind_of_secret() {
        let message = "failed (https://me:p@ss@mirror.test/t/ab-12/conda-forge/x.conda?signature=9), giving up";
        assert_eq!(redact(message), "failed (https://mirror.test/t/***/conda-forge/x.conda), giving up");
    }
}
