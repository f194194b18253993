//! Fetches a release over HTTP.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fewshot_core::{Progress, write_atomically};
use ureq::tls::{RootCerts, TlsConfig};

use super::hub::Release;
use crate::Result;

const MEGABYTE: u64 = 1_000_000;

/// Nothing reaches the disk until all of it has come and passed its checksum.
pub(super) fn download(release: &Release, endpoint: &str, path: &Path, progress: &Progress) -> Result<()> {
    let failed =
        |error: &dyn std::fmt::Display| release.missing(format!("the download from {endpoint} failed: {error}"));
    // A server that ignores the range sends the whole file, of which we still read only the start.
    let request = agent().get(release.url(endpoint)).header("Range", format!("bytes=0-{}", release.len - 1));
    let mut body = request.call().map_err(|error| failed(&error))?.into_body().into_reader().take(release.len);
    let (mut bytes, stage) = (Vec::new(), format!("downloading {} (MB)", release.architecture));
    let megabytes = release.len.div_ceil(MEGABYTE) as usize;
    for done in 1..=megabytes {
        body.by_ref().take(MEGABYTE).read_to_end(&mut bytes).map_err(|error| failed(&error))?;
        progress.report(&stage, done, megabytes)?;
    }
    if !release.matches(bytes.as_slice()).is_ok_and(|matches| matches) {
        return Err(failed(&format!("its {} bytes of {} fail their checksum", bytes.len(), release.len)));
    }
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder).map_err(|cause| fewshot_core::Error::Io { path: folder.into(), cause })?;
    Ok(write_atomically(path, |file| file.write_all(&bytes))?)
}

/// Trusts the system's certificates, so that a company's proxy works.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, which public, checksummed files do not need")]
fn agent() -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_response(Some(Duration::from_secs(300)))
        .timeout_recv_body(Some(Duration::from_secs(3600)));
    config.build().into()
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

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

    /// A hub whose server answers one request, and that request's lines.
    fn serve(cache: &Path, response: &'static str) -> (Hub, std::thread::JoinHandle<Vec<String>>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub = Hub { cache: cache.into(), endpoint: Some(format!("http://{}/", listener.local_addr().unwrap())) };
        let server = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let request =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            stream.write_all(response.as_bytes()).unwrap();
            request
        });
        (hub, server)
    }

    #[test]
    fn only_the_needed_bytes_are_fetched_and_then_found_offline() {
        let cache = tempfile::tempdir().unwrap();
        let [whole, start] = START_OF_A_FILE.cached_files(cache.path());
        // A damaged copy is replaced.
        std::fs::create_dir_all(start.parent().unwrap()).unwrap();
        std::fs::write(&start, "abd").unwrap();
        let (hub, server) = serve(cache.path(), "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nabcdef");
        assert_eq!(hub.fetch(&START_OF_A_FILE, &Progress::default()).unwrap(), start);
        let request = server.join().unwrap();
        assert_eq!(request[0], "GET /owner/model/resolve/pinned/model.safetensors HTTP/1.1");
        assert!(request.contains(&"range: bytes=0-2".into()));
        assert_eq!(std::fs::read(&start).unwrap(), b"abc");
        assert!(!whole.exists());
        assert_eq!(Hub { endpoint: None, ..hub }.fetch(&START_OF_A_FILE, &Progress::default()).unwrap(), start);
    }

    #[test]
    fn a_failed_download_leaves_nothing_and_says_how_to_get_the_weights() {
        for response in [
            "HTTP/1.1 206 Partial Content\r\nContent-Length: 3\r\n\r\nab",
            "HTTP/1.1 206 Partial Content\r\nContent-Length: 3\r\n\r\nabd",
            "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n",
        ] {
            let cache = tempfile::tempdir().unwrap();
            let error = serve(cache.path(), response).0.fetch(&START_OF_A_FILE, &Progress::default()).unwrap_err();
            assert!(matches!(error, Error::MissingWeights { .. }));
            assert!(error.to_string().contains("https://huggingface.co/owner/model/resolve/pinned/model.safetensors"));
            assert_eq!(std::fs::read_dir(cache.path()).unwrap().count(), 0);
        }
    }
}
