//! The environment variables of Hugging Face's own clients.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub(super) const ENDPOINT: &str = "https://huggingface.co";

/// Looks variables up. An empty one counts as not set.
pub(super) struct Variables<'a>(pub &'a dyn Fn(&str) -> Option<OsString>);

impl Variables<'_> {
    fn text(&self, name: &str) -> Option<String> {
        self.0(name)?.to_str().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
    }

    /// A service's unit or a container's file has no shell to expand a `~`.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        let path = PathBuf::from(self.0(name).filter(|value| !value.is_empty())?);
        Some(path.strip_prefix("~").map_or_else(|_| path.clone(), |rest| home().join(rest)))
    }

    pub fn hub_home(&self) -> PathBuf {
        let caches = self.path("XDG_CACHE_HOME").unwrap_or_else(|| home().join(".cache"));
        self.path("HF_HOME").unwrap_or(caches.join("huggingface"))
    }

    fn token(&self) -> Option<String> {
        let saved =
            || std::fs::read_to_string(self.path("HF_TOKEN_PATH").unwrap_or(self.hub_home().join("token"))).ok();
        let token = self.text("HF_TOKEN").or_else(saved)?.trim().to_owned();
        Some(token).filter(|token| !token.is_empty() && !self.is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
    }

    /// As Python chooses: by the endpoint's scheme and then `all_proxy`, with lower case before upper.
    fn proxy(&self, endpoint: &str) -> Option<String> {
        let either_case = |name: &str| self.text(name).or_else(|| self.text(&name.to_uppercase()));
        let (scheme, rest) = endpoint.split_once("://")?;
        let server = rest.split('/').next()?.rsplit('@').next()?.to_lowercase();
        let host = server.rsplit_once(':').map_or(&*server, |(host, _port)| host);
        let covers = |entry: &str| ["*", &server, host].contains(&entry) || host.ends_with(&format!(".{entry}"));
        let exceptions = either_case("no_proxy").unwrap_or_default().to_lowercase();
        let direct = exceptions.split(',').any(|entry| covers(entry.trim().trim_start_matches('.')));
        either_case(&format!("{scheme}_proxy")).or_else(|| either_case("all_proxy")).filter(|_| !direct)
    }
}

fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_default()
}

/// Where weights are fetched from, and how.
#[cfg_attr(not(feature = "download"), expect(dead_code, reason = "only the download reads it"))]
pub(super) struct Server {
    pub endpoint: String,
    pub token: Option<String>,
    pub proxy: Option<String>,
    /// The silence that counts as a stall.
    pub timeout: Duration,
    /// The pause after a failure, which doubles with each one in a row.
    pub pause: Duration,
}

impl Server {
    pub fn from_variables(variables: &Variables) -> Self {
        let endpoint = variables.text("HF_ENDPOINT").unwrap_or(ENDPOINT.into());
        let seconds = variables.text("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u32>().ok());
        let timeout = Duration::from_secs(seconds.filter(|&seconds| seconds > 0).unwrap_or(10).into());
        Self {
            token: variables.token(),
            proxy: variables.proxy(&endpoint),
            endpoint,
            timeout,
            pause: Duration::from_secs(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::weights::hub::Hub;

    fn hub(variables: &[(&str, &str)]) -> Hub {
        Hub::from_variables(&Variables(&|name| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into())))
    }

    #[test]
    fn a_tilde_is_the_home_folder_and_a_saved_token_is_found() {
        assert_eq!(hub(&[("HF_HOME", "~/no-such"), ("HF_HUB_OFFLINE", "1")]).cache, home().join("no-such/hub"));
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("token"), "saved\n").unwrap();
        let token = |other| hub(&[("HF_HOME", folder.path().to_str().unwrap()), other]).server.unwrap().token;
        assert_eq!(token(("HF_TOKEN", "")).as_deref(), Some("saved"));
        assert_eq!(token(("HF_TOKEN", "given")).as_deref(), Some("given"));
        assert_eq!(token(("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")), None);
    }

    #[test]
    fn the_proxy_is_the_one_that_python_would_take() {
        let cases: [(&[_], _); 6] = [
            (&[("http_proxy", "a")], None),
            (&[("ALL_PROXY", "a")], Some("a")),
            (&[("ALL_PROXY", "a"), ("HTTPS_PROXY", "b"), ("https_proxy", "c")], Some("c")),
            (&[("https_proxy", "a"), ("NO_PROXY", "localhost, example.org")], None),
            (&[("https_proxy", "a"), ("no_proxy", "ample.org")], Some("a")),
            (&[("https_proxy", "a"), ("no_proxy", "*")], None),
        ];
        for (variables, proxy) in cases {
            let fixed = [("HF_ENDPOINT", "https://hub.example.org:8443/mirror"), ("HF_TOKEN", "given")];
            assert_eq!(hub(&[variables, &fixed].concat()).server.unwrap().proxy.as_deref(), proxy, "{variables:?}");
        }
    }
}
