//! Keeps the credentials in a camera's address out of everything that is shown.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;

use percent_encoding::percent_decode_str;

const HIDDEN: &str = "***";

/// The text with the user, the password and the values of the parameters hidden in each address that it holds.
pub fn hide_credentials(text: &str) -> String {
    let hide_word = |word: &str| {
        let address = word.trim_end().trim_end_matches(':');
        hide(address) + &word[address.len()..]
    };
    text.split_inclusive(char::is_whitespace).map(hide_word).collect()
}

fn hide(address: &str) -> String {
    parts(address).into_iter().map(|(text, secret)| if secret { HIDDEN.into() } else { text }).collect()
}

/// An address cut into runs that are secret or not. In doubt a run is secret, since people leave passwords unescaped.
fn parts(address: &str) -> Vec<(String, bool)> {
    let Some(start) = address.find("://").map(|scheme| scheme + 3) else { return vec![(address.into(), false)] };
    let mut secret = vec![false; address.len()];
    let is_login = |before: &&str| before.contains(':') || !before.contains('/');
    if let Some(login) = address[start..].rsplit_once('@').map(|(before, _)| before).filter(is_login) {
        secret[start..start + login.len()].fill(true);
    }
    // Cameras take passwords under many names, in the query and in the path.
    for (equals, _) in address.match_indices('=') {
        let value = address[equals + 1..].split('&').next().unwrap_or_default();
        let is_channel = value.len() <= 2 && value.bytes().all(|byte| byte.is_ascii_digit());
        if !is_channel {
            secret[equals + 1..][..value.len()].fill(true);
        }
    }
    let characters: Vec<(char, bool)> = address.char_indices().map(|(at, character)| (character, secret[at])).collect();
    characters.chunk_by(|a, b| a.1 == b.1).map(|run| (run.iter().map(|pair| pair.0).collect(), run[0].1)).collect()
}

/// A path or an address, which prints without its credentials.
#[derive(Clone)]
pub(super) struct Address(OsString);

impl Address {
    pub(super) fn new(input: &OsStr) -> Self {
        Self(input.into())
    }

    /// The whole of it, credentials included.
    pub(super) fn path(&self) -> &Path {
        Path::new(&self.0)
    }

    pub(super) fn is_url(&self) -> bool {
        self.0.to_string_lossy().contains("://")
    }

    /// Cleans another program's text, which may quote the address, an address that it led to, or a piece of either.
    pub(super) fn hide_in(&self, text: &str) -> String {
        let address = self.0.to_string_lossy();
        let mut text = hide_credentials(&text.replace(&*address, &self.to_string()));
        for (secret, _) in parts(&address).into_iter().filter(|part| part.1) {
            for piece in secret.split([':', '@', '/', '?', '#', '=']).filter(|piece| piece.len() > 2) {
                text = text.replace(piece, HIDDEN).replace(&*percent_decode_str(piece).decode_utf8_lossy(), HIDDEN);
            }
        }
        text
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&hide(&self.0.to_string_lossy()))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_hidden_wherever_a_camera_takes_them() {
        for (address, shown) in [
            ("rtsp://admin:sesame@cam:554/live?channel=1", "rtsp://***@cam:554/live?channel=1"),
            ("rtsp://admin:open @/sesame#é@cam/live", "rtsp://***@cam/live"),
            ("http://cam/snap.cgi?user=admin&pwd=sesame&chn=2", "http://cam/snap.cgi?user=***&pwd=***&chn=2"),
            ("rtsp://cam/user=admin_password=sesame_channel=1", "rtsp://cam/user=***"),
            ("http://cam/now@2x.jpg?token=a%20sesame", "http://cam/now@2x.jpg?token=***"),
        ] {
            let address = Address::new(address.as_ref());
            assert_eq!(format!("{address:?}"), shown);
            let text = format!("{}: tried http://b:other@cam2/x", address.path().display());
            assert!(
                !["sesame", "admin", "other"].iter().any(|secret| address.hide_in(&text).contains(secret)),
                "{shown}"
            );
        }
        let address = Address::new("rtsp://me:open%20sesame/1@cam".as_ref());
        assert_eq!(address.hide_in("no port `open sesame`"), "no port `***`");
        assert_eq!(hide_credentials("a=b me@home\nhttp://a:b@c d"), "a=b me@home\nhttp://***@c d");
    }
}
