//! A small HTTP server on the loopback interface, which can also act as a proxy, speak TLS and misbehave.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub struct Request {
    /// A path, or a whole address if we were asked as a proxy.
    pub target: String,
    pub headers: HashMap<String, String>,
}

#[derive(Default)]
pub struct State {
    pub files: HashMap<String, Vec<u8>>,
    pub requests: Vec<Request>,
    /// Any other `Authorization` header is refused.
    pub authorization: Option<&'static str>,
    /// So many more downloads of packages end halfway.
    pub cuts: usize,
    /// So many more requests get "503 Service Unavailable".
    pub outages: usize,
    /// Downloads of packages wait while this is set.
    pub is_stalled: bool,
}

#[derive(Clone)]
pub struct Server {
    pub url: String,
    shared: Arc<(Mutex<State>, Condvar)>,
}

fn is_package(target: &str) -> bool {
    target.ends_with(".whl") || target.ends_with(".tar.bz2")
}

impl Server {
    pub fn start() -> Server {
        Server::listen(None)
    }

    /// Writes its self-signed certificate to `cert.pem` in `folder`.
    pub fn start_with_tls(folder: &Path) -> Server {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem \
            -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        let made = Command::new("openssl").args(request.split_whitespace()).current_dir(folder).output();
        assert!(made.expect("this test needs openssl").status.success());
        let certificate = CertificateDer::from_pem_file(folder.join("cert.pem")).unwrap();
        let key = PrivateKeyDer::from_pem_file(folder.join("key.pem")).unwrap();
        #[allow(deprecated, reason = "the client uses ring too")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let config = config.with_no_client_auth().with_single_cert(vec![certificate], key);
        Server::listen(Some(Arc::new(config.unwrap())))
    }

    fn listen(tls: Option<Arc<ServerConfig>>) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let server = Server { url: format!("{scheme}://{}", listener.local_addr().unwrap()), shared: Arc::default() };
        let serving = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (server, tls) = (serving.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => server.answer(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream)),
                    None => server.answer(stream),
                });
            }
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.shared.0.lock().unwrap()
    }

    pub fn serve(&self, path: &str, contents: impl Into<Vec<u8>>) {
        self.state().files.insert(path.into(), contents.into());
    }

    pub fn downloads(&self) -> Vec<Request> {
        self.state().requests.iter().filter(|request| is_package(&request.target)).cloned().collect()
    }

    pub fn wait_for_a_download(&self) {
        let has_none = |state: &mut State| !state.requests.iter().any(|request| is_package(&request.target));
        assert!(!self.shared.1.wait_timeout_while(self.state(), PATIENCE, has_none).unwrap().1.timed_out());
    }

    pub fn resume(&self) {
        self.state().is_stalled = false;
        self.shared.1.notify_all();
    }

    fn answer(&self, mut stream: impl Read + Write) -> Option<()> {
        let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let [method, target, _] = head.first()?.split(' ').collect::<Vec<_>>()[..] else { return None };
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let headers: HashMap<_, _> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        self.state().requests.push(Request { target: target.into(), headers: headers.clone() });
        self.shared.1.notify_all();

        let mut state = self.shared.1.wait_while(self.state(), |state| state.is_stalled && is_package(target)).unwrap();
        let path = target.strip_prefix("http://").map_or(target, |rest| &rest[rest.find('/').unwrap()..]);
        let start =
            headers.get("range").and_then(|range| range.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok());
        let is_refused =
            state.authorization.is_some_and(|login| headers.get("authorization").is_none_or(|h| h != login));
        let is_down = state.outages > 0;
        state.outages -= usize::from(is_down);
        let (status, body) = match (state.files.get(path), start) {
            _ if is_down => ("503 Service Unavailable", Vec::new()),
            _ if is_refused => ("401 Unauthorized", Vec::new()),
            (None, _) => ("404 Not Found", Vec::new()),
            (Some(file), None) => ("200 OK", file.clone()),
            (Some(file), Some(start)) => ("206 Partial Content", file[start..].to_vec()),
        };
        let is_cut = state.cuts > 0 && is_package(target);
        state.cuts -= usize::from(is_cut);
        drop(state);

        let kind = if body.starts_with(b"{") { "application/vnd.pypi.simple.v1+json" } else { "text/html" };
        let length = body.len();
        let head =
            format!("HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close");
        let sent = if method == "HEAD" { 0 } else { length / if is_cut { 2 } else { 1 } };
        stream.write_all(&[head.as_bytes(), b"\r\n\r\n", &body[..sent]].concat()).ok()?;
        stream.flush().ok()
    }
}
