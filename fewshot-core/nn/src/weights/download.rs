//! Fetches a release over HTTP.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fewshot_core::Progress;
use fewshot_core::internal::write_atomically;
use fewshot_core::source::hide_credentials;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};

use super::Release;
use super::environment::Server;
use crate::Result;

const MEGABYTE: u64 = 1_000_000;
/// The failures in a row, with no byte gained, that are followed by another attempt.
const RETRIES: u32 = 5;
/// The same for stalls, each of which has already taken a whole time-out.
const STALL_RETRIES: u32 = 1;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Why an attempt ended early.
enum Failure {
    Cancelled(fewshot_core::Error),
    Http { error: ureq::Error, retry_after: Option<Duration> },
}

impl<E: Into<ureq::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Http { error: error.into(), retry_after: None }
    }
}

/// Nothing reaches the disk until all of it has come and passed its checksum.
pub(super) fn download(release: &Release, server: &Server, path: &Path, progress: &Progress) -> Result<()> {
    let failed = |error: &dyn std::fmt::Display| {
        release.missing(hide_credentials(&format!("the download from {} failed: {error}", server.endpoint)))
    };
    let agent = agent(server).map_err(|error| failed(&error))?;
    let (mut bytes, mut furthest, mut failures) = (Vec::new(), 0, 0);
    while let Err(failure) = fetch_rest(&agent, release, server, &mut bytes, progress) {
        let (error, retry_after) = match failure {
            Failure::Cancelled(error) => return Err(error.into()),
            Failure::Http { error, retry_after } => (error, retry_after),
        };
        failures = if bytes.len() > furthest { 1 } else { failures + 1 };
        furthest = furthest.max(bytes.len());
        if failures > retries_for(&error, furthest > 0) {
            return Err(failed(&error));
        }
        std::thread::sleep(retry_after.unwrap_or(server.pause * (1 << (failures - 1).min(3))).min(LONGEST_PAUSE));
    }
    if !release.matches(bytes.as_slice()).is_ok_and(|matches| matches) {
        return Err(failed(&format!("its {} bytes of {} fail their checksum", bytes.len(), release.len)));
    }
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder).map_err(fewshot_core::Error::io(folder))?;
    Ok(write_atomically(path, |file| file.write_all(&bytes))?)
}

fn retries_for(error: &ureq::Error, has_begun: bool) -> u32 {
    use io::ErrorKind::{ConnectionReset, UnexpectedEof};
    match error {
        ureq::Error::StatusCode(408 | 429 | 500..) => RETRIES,
        ureq::Error::StatusCode(_) => 0,
        ureq::Error::Timeout(_) => STALL_RETRIES,
        ureq::Error::Io(error) if matches!(error.kind(), ConnectionReset | UnexpectedEof) => RETRIES,
        _ if has_begun => RETRIES,
        // A machine with no network should hear so at once.
        _ => 0,
    }
}

/// Adds to the bytes that have come so far.
fn fetch_rest(
    agent: &Agent,
    release: &Release,
    server: &Server,
    bytes: &mut Vec<u8>,
    progress: &Progress,
) -> Result<(), Failure> {
    let mut request =
        agent.get(release.url(&server.endpoint)).header("Range", format!("bytes={}-{}", bytes.len(), release.len - 1));
    // ureq does not pass this on to where a redirection leads.
    if let Some(token) = &server.token {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let response = request.call()?;
    match response.status().as_u16() {
        206 => {}
        // A server that ignores the range sends the whole file, of which we still read only the start.
        200 => bytes.clear(),
        status => {
            let seconds = response.headers().get("Retry-After").and_then(|value| value.to_str().ok()?.parse().ok());
            return Err(Failure::Http {
                error: ureq::Error::StatusCode(status),
                retry_after: seconds.map(Duration::from_secs),
            });
        }
    }
    let (mut body, stage) = (response.into_body().into_reader(), format!("downloading {} (MB)", release.architecture));
    while let missing @ 1.. = release.len - bytes.len() as u64 {
        if body.by_ref().take(missing.min(MEGABYTE)).read_to_end(bytes)? == 0 {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        let [done, total] = [bytes.len() as u64, release.len].map(|bytes| bytes.div_ceil(MEGABYTE) as usize);
        progress.report(&stage, done, total).map_err(Failure::Cancelled)?;
    }
    Ok(())
}

/// Trusts the system's certificates, so that a company's proxy works.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, which public, checksummed files do not need")]
fn agent(server: &Server) -> Result<Agent, ureq::Error> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(server.proxy.as_deref().map(Proxy::new).transpose()?)
        .http_status_as_error(false)
        .timeout_resolve(Some(server.timeout))
        .timeout_connect(Some(server.timeout))
        .timeout_per_read(Some(server.timeout));
    Ok(config.build().into())
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::{TcpListener, TcpStream};
    use std::thread::JoinHandle;

    use super::*;
    use crate::weights::hub::Hub;
    use crate::{Architecture, Error};

    const START_OF_A_FILE: Release = Release {
        architecture: Architecture::Vgg16,
        repository: "owner/model",
        revision: "pinned",
        len: 3,
        whole: false,
        sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad", // Of "abc".
    };

    const WHOLE: &str = "200 OK\r\nContent-Length: 6\r\n\r\nabcdef";
    const BUSY: &str = "503 Busy\r\nContent-Length: 0\r\n\r\n";
    /// Ends a response after which the server falls silent.
    const STALL: &str = "…";

    fn hub(cache: &Path, listener: &TcpListener) -> Hub {
        let endpoint = format!("http://{}/", listener.local_addr().unwrap());
        let (timeout, pause) = (Duration::from_secs(1), Duration::from_millis(1));
        Hub {
            cache: cache.into(),
            server: Some(Server { endpoint, token: Some("key".into()), proxy: None, timeout, pause }),
        }
    }

    /// Answers a request, and gives its lines.
    fn answer(mut stream: TcpStream, response: &str) -> Vec<String> {
        let request = BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let text = response.trim_end_matches(STALL).replacen("\r\n", "\r\nConnection: close\r\n", 1);
        write!(stream, "HTTP/1.1 {text}").unwrap();
        if response.ends_with(STALL) {
            let _ = stream.read(&mut [0]);
        }
        request
    }

    /// A hub whose server gives these responses in turn, and the lines of each request.
    fn serve(cache: &Path, responses: &[&str]) -> (Hub, JoinHandle<Vec<Vec<String>>>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (hub, responses) =
            (hub(cache, &listener), responses.iter().map(|&text| text.to_owned()).collect::<Vec<_>>());
        let server = move || responses.iter().map(|response| answer(listener.accept().unwrap().0, response)).collect();
        (hub, std::thread::spawn(server))
    }

    fn fetch(hub: &Hub) -> Result<Vec<u8>> {
        Ok(std::fs::read(hub.fetch(&START_OF_A_FILE, &Progress::default())?).unwrap())
    }

    #[test]
    fn only_the_needed_bytes_are_fetched_and_then_found_offline() {
        let cache = tempfile::tempdir().unwrap();
        let [whole, start] = START_OF_A_FILE.cached_files(cache.path());
        // A damaged copy is replaced.
        std::fs::create_dir_all(start.parent().unwrap()).unwrap();
        std::fs::write(&start, "abd").unwrap();
        let (hub, server) = serve(cache.path(), &[WHOLE]);
        assert_eq!(hub.fetch(&START_OF_A_FILE, &Progress::default()).unwrap(), start);
        let request = &server.join().unwrap()[0];
        assert_eq!(request[0], "GET /owner/model/resolve/pinned/model.safetensors HTTP/1.1");
        assert!(request.contains(&"range: bytes=0-2".into()));
        assert_eq!(std::fs::read(&start).unwrap(), b"abc");
        assert!(!whole.exists());
        assert_eq!(Hub { server: None, ..hub }.fetch(&START_OF_A_FILE, &Progress::default()).unwrap(), start);
    }

    #[test]
    fn a_busy_server_is_asked_again_and_a_broken_download_resumes() {
        let cache = tempfile::tempdir().unwrap();
        let responses = [
            "429 Slow Down\r\nRetry-After: 0\r\nContent-Length: 0\r\n\r\n",
            BUSY,
            "206 Part\r\nContent-Length: 3\r\n\r\na",
            "206 Part\r\nContent-Length: 2\r\n\r\nb…",
            "206 Part\r\nContent-Length: 1\r\n\r\nc",
        ];
        let (hub, server) = serve(cache.path(), &responses);
        assert_eq!(fetch(&hub).unwrap(), b"abc");
        for (request, start) in server.join().unwrap().iter().zip([0, 0, 0, 1, 2]) {
            assert!(request.contains(&format!("range: bytes={start}-2")), "{request:?}");
        }
    }

    #[test]
    fn the_token_goes_to_the_endpoint_and_no_further() {
        let cache = tempfile::tempdir().unwrap();
        let (store, at_store) = serve(cache.path(), &[WHOLE]);
        let moved =
            format!("302 Found\r\nLocation: {}file\r\nContent-Length: 0\r\n\r\n", store.server.unwrap().endpoint);
        let (hub, at_hub) = serve(cache.path(), &[&moved]);
        assert_eq!(fetch(&hub).unwrap(), b"abc");
        let has_token = |server: JoinHandle<Vec<Vec<String>>>| {
            server.join().unwrap()[0].contains(&"authorization: Bearer key".into())
        };
        assert_eq!([at_hub, at_store].map(has_token), [true, false]);
    }

    #[test]
    fn a_socks_proxy_carries_the_download() {
        let cache = tempfile::tempdir().unwrap();
        let [proxy, never_asked] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let mut hub = hub(cache.path(), &never_asked);
        hub.server.as_mut().unwrap().proxy = Some(format!("socks5://{}", proxy.local_addr().unwrap()));
        std::thread::spawn(move || {
            let mut stream = proxy.accept().unwrap().0;
            // No password is needed, and the connection stands.
            for reply in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
                assert!(stream.read(&mut [0; 64]).unwrap() > 0);
                stream.write_all(reply).unwrap();
            }
            answer(stream, WHOLE)
        });
        assert_eq!(fetch(&hub).unwrap(), b"abc");
    }

    #[test]
    fn a_failed_download_leaves_nothing_and_says_how_to_get_the_weights() {
        let cases: [(&[&str], &str); 5] = [
            (&["206 Part\r\nContent-Length: 3\r\n\r\nab"], "refused"),
            (&["206 Part\r\nContent-Length: 3\r\n\r\nabd"], "checksum"),
            (&["404 Not Found\r\nContent-Length: 0\r\n\r\n"], "404"),
            (&[BUSY; 6], "503"),
            (&["206 Part\r\nContent-Length: 3\r\n\r\n…"; 2], "timeout"),
        ];
        for (responses, cause) in cases {
            let cache = tempfile::tempdir().unwrap();
            let error = fetch(&serve(cache.path(), responses).0).unwrap_err();
            assert!(matches!(error, Error::MissingWeights { .. }) && error.to_string().contains(cause), "{error}");
            assert!(error.to_string().contains("https://huggingface.co/owner/model/resolve/pinned/model.safetensors"));
            assert_eq!(std::fs::read_dir(cache.path()).unwrap().count(), 0);
        }
    }
}
