//! The host names that the site answers to, and its session cookie.

use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use cookie::{Cookie, SameSite};
use url::{Host, Url};

/// Where people reach the site, such as through a proxy.
#[derive(Clone)]
pub struct PublicUrl(Url);

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("expected a URL such as https://approvals.example.com")?;
        if url.as_str() != format!("{}/", url.origin().ascii_serialization()) {
            return Err("it can have only a scheme, a host and a port: give the site its own name");
        }
        Ok(Self(url))
    }
}

impl PublicUrl {
    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }

    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }
}

pub struct Site {
    listens_on: SocketAddr,
    public: Option<PublicUrl>,
}

impl Site {
    pub fn new(mut listens_on: SocketAddr, public: Option<PublicUrl>) -> Self {
        if listens_on.ip().is_unspecified() {
            listens_on.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        Self { listens_on, public }
    }

    /// The URL that links to the site begin with.
    pub fn url(&self) -> String {
        self.public
            .as_ref()
            .map_or_else(|| format!("http://{}", self.listens_on), PublicUrl::origin)
    }

    /// Whether other people are meant to reach the site at [`Self::url`].
    pub fn is_public(&self) -> bool {
        self.public.is_some() || !self.listens_on.ip().is_loopback()
    }

    fn has_tls(&self) -> bool {
        self.public.as_ref().is_some_and(|url| url.0.scheme() == "https")
    }

    /// Browsers send a cookie to every port of a host, so the name has the port in it.
    fn cookie_name(&self) -> String {
        let prefix = if self.has_tls() { "__Host-" } else { "" };
        let public_port = self.public.as_ref().and_then(|url| url.0.port_or_known_default());
        format!("{prefix}sidecall-{}", public_port.unwrap_or(self.listens_on.port()))
    }

    pub(super) fn session_token(&self, headers: &HeaderMap) -> Option<String> {
        let name = self.cookie_name();
        let lines =
            headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
        cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
    }

    /// The cookie is `SameSite=Lax`, so that a link in a chat opens signed in.
    pub(super) fn session_cookie(&self, token: &str, lasts: Duration) -> String {
        Cookie::build((self.cookie_name(), token))
            .path("/")
            .http_only(true)
            .secure(self.has_tls())
            .same_site(SameSite::Lax)
            .max_age(lasts.try_into().unwrap_or_default())
            .to_string()
    }

    /// Whether `host` is one of the site's own names. Any other name may be a stranger's that has
    /// been pointed at this machine (DNS rebinding). The port may differ, as it does through a
    /// tunnel.
    pub(super) fn answers_to(&self, host: &str) -> bool {
        let Ok(named) = format!("http://{host}").parse::<PublicUrl>() else { return false };
        let listening = format!("http://{}", self.listens_on).parse().ok();
        let mut known = self.public.iter().chain(&listening);
        named.is_loopback() || known.any(|url| url.0.host() == named.0.host())
    }

    /// Whether a request to `host` comes from a page of this site. A proxy may have changed `host`.
    pub(super) fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        origin == self.url() || (!self.has_tls() && origin == format!("http://{host}"))
    }
}
