//! Hosts on the network: the patterns in a sandbox's `network`, and the URLs of servers.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::str::FromStr;

/// A host in one spelling: a name is in lower case and ASCII, without a final dot.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NetworkHost {
    Name(String),
    Address(IpAddr),
}

impl FromStr for NetworkHost {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        match url::Host::parse(text.strip_suffix('.').unwrap_or(text)).map_err(drop)? {
            url::Host::Ipv4(address) => Ok(Self::Address(address.into())),
            url::Host::Ipv6(address) => Ok(Self::Address(address.to_canonical())),
            url::Host::Domain(name) if name.len() <= 253 && name.chars().all(is_plain) => {
                if name.split('.').any(str::is_empty) { Err(()) } else { Ok(Self::Name(name)) }
            }
            url::Host::Domain(_) => Err(()),
        }
    }
}

impl fmt::Display for NetworkHost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => out.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(out, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(out, "[{address}]"),
        }
    }
}

/// Reads `host` or `host:port`.
pub fn host_and_port(text: &str) -> Option<(NetworkHost, Option<u16>)> {
    match text.rsplit_once(':') {
        // The colons of `[::1]` are part of the address.
        Some((host, port)) if !text.ends_with(']') => {
            let port: NonZeroU16 = port.parse().ok()?;
            Some((host.parse().ok()?, Some(port.get())))
        }
        _ => Some((text.parse().ok()?, None)),
    }
}

/// `example.com`, `*.example.com` or `10.0.0.7`, each with a port, or without one for any.
#[derive(Debug, Clone)]
pub struct HostPattern {
    host: NetworkHost,
    /// `*.example.com` matches the names below example.com, and not example.com itself.
    is_wildcard: bool,
    port: Option<u16>,
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (is_wildcard, rest) = text.strip_prefix("*.").map_or((false, text), |it| (true, it));
        let advice = match host_and_port(rest) {
            Some((NetworkHost::Address(_), _)) if is_wildcard => "an address takes no '*.'",
            Some((host, port)) => return Ok(Self { host, is_wildcard, port }),
            None if text == "*" => "for every host, set network to true",
            None if text.contains('/') => "leave out any scheme, path or range",
            None => "write it as example.com, *.example.com, example.com:443 or [::1]:80",
        };
        Err(format!("{text:?} is not a host: {advice}"))
    }
}

impl HostPattern {
    pub fn matches(&self, host: &NetworkHost, port: u16) -> bool {
        let host_fits = match (&self.host, host) {
            (NetworkHost::Name(ending), NetworkHost::Name(name)) if self.is_wildcard => {
                name.strip_suffix(ending).is_some_and(|start| start.ends_with('.'))
            }
            (listed, host) => listed == host,
        };
        host_fits && self.port.is_none_or(|listed| listed == port)
    }
}

/// Reads an http or https URL. The error does not repeat it, because it may be a credential.
pub fn web_address(text: &str) -> Result<url::Url, String> {
    let url = url::Url::parse(text.trim()).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| "'url' must be a URL that begins with https:// or http://".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_its_hosts_in_any_spelling_and_no_others() {
        for (pattern, target, expected) in [
            ("api.example.com:443", "API.Example.com.:443", true),
            ("api.example.com:443", "api.example.com:80", false),
            ("api.example.com", "api.example.com:8080", true),
            ("example.com", "api.example.com:443", false),
            ("*.example.com", "a.b.example.com:443", true),
            ("*.example.com", "example.com:443", false),
            ("*.example.com", "badexample.com:443", false),
            ("*.example.com", "a.example.com.evil.test:443", false),
            ("bücher.example", "xn--bcher-kva.example:443", true),
            ("127.0.0.1", "0x7f.1:80", true),
            ("127.0.0.1", "[::ffff:127.0.0.1]:80", true),
            ("[::1]", "[0::1]:80", true),
        ] {
            let (host, port) = host_and_port(target).unwrap();
            let matches = pattern.parse::<HostPattern>().unwrap().matches(&host, port.unwrap());
            assert_eq!(matches, expected, "{pattern} and {target}");
        }
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for text in ["", "*", "a.*.com", "*a.com", "https://a.com", "a.com:0", "a b", "*.10.0.0.1"]
        {
            assert!(text.parse::<HostPattern>().is_err(), "{text}");
        }
    }
}
