//! A database's URL, read by libpq's conventions. No message here quotes a part of it that could
//! be a piece of its password.

use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;
use std::{env, fmt};

use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tokio_postgres::Config;

use super::passfile;
use super::tls::TlsSettings;
use crate::store::model::error::{Result, StoreError};

pub const PASSWORD_VARIABLE: &str = "PGPASSWORD";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Keepalives start soon enough that a firewall keeps an idle connection, and that a lost
/// connection is noticed.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// The environment variable that stands in for each setting that the URL leaves out.
const VARIABLES: [(&str, &str); 14] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("passfile", "PGPASSFILE"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

const UNREADABLE_SETTING: &str =
    "a setting is unknown or not valid. If the password holds an &, write it as %26";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

type UrlSettings = IndexMap<String, String>;

/// Where a PostgreSQL is, and how to connect to it. `Display` writes the URL without its password.
pub struct Address {
    /// One configuration for each host, in the order in which the URL lists them.
    pub servers: Vec<Config>,
    /// The index of the server to try first: the last that worked, or the one after the last that
    /// failed.
    pub first_server: AtomicUsize,
    pub tls: TlsSettings,
    written: String,
    shown: String,
    uses_password_variable: bool,
}

/// Whether `--state` is meant as a database's address, even if the address is not valid. Taking
/// such a text for a folder's name would put a password on the disk.
pub fn is_meant_as_address(text: &str) -> bool {
    let is_in_scheme = |c: char| c.is_ascii_alphanumeric() || "+:".contains(c);
    let text = text.trim_start_matches([' ', '"', '\'']);
    text.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(is_in_scheme))
        || ["postgresql:", "postgres:"].iter().any(|scheme| text.starts_with(scheme))
        || text.split(' ').any(|word| word.starts_with("password=") || word.starts_with("dbname="))
}

impl Address {
    pub fn parse(written: &str) -> Result<Self> {
        Self::read(written.trim()).map_err(|cause| {
            StoreError::failed(format!("The URL of the state is not valid: {cause}."))
        })
    }

    fn read(written: &str) -> Result<Self, String> {
        let (mut settings, shown) = split(written)?;
        for (name, variable) in VARIABLES {
            if let Some(value) = variable_value(variable) {
                settings.entry(name.to_owned()).or_insert(value);
            }
        }
        let tls = TlsSettings::new(|name| settings.shift_remove(name))?;
        let passfile = settings.shift_remove("passfile").map(PathBuf::from);
        let from_variable = variable_value(PASSWORD_VARIABLE);
        let uses_password_variable = !settings.contains_key("password") && from_variable.is_some();
        let password = settings.shift_remove("password").or(from_variable);
        if let Some(password) = password.or_else(|| password_in_file(passfile, &settings)) {
            settings.insert("password".to_owned(), password);
        }
        let servers = each_server(settings)?.into_iter().map(|server| config_of(server, &tls));
        // If a password in the query holds a bare &, the cause would quote its rest as the name of
        // a setting.
        let servers = servers.collect::<Result<_, _>>().map_err(|cause| {
            if written.contains("password=") { UNREADABLE_SETTING.to_owned() } else { cause }
        })?;
        let first_server = AtomicUsize::new(0);
        let written = written.to_owned();
        Ok(Self { servers, first_server, tls, written, shown, uses_password_variable })
    }

    /// The URL as it was written. Pass it only to another sidecall process, in its environment.
    pub fn with_password(&self) -> &str {
        &self.written
    }

    pub fn uses_password_variable(&self) -> bool {
        self.uses_password_variable
    }
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

impl Eq for Address {}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.shown)
    }
}

fn variable_value(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The settings that a URL names, and the URL without its password.
fn split(url: &str) -> Result<(UrlSettings, String), String> {
    const ENCODE: &str = "percent-encode any @, /, ? or % in the user's name and the password";
    let rest = url.strip_prefix("postgresql://").or_else(|| url.strip_prefix("postgres://"));
    let rest = rest.ok_or("write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE")?;
    let credentials = rest.split_once('@').filter(|(credentials, _)| !credentials.contains('/'));
    let (credentials, rest) = credentials.unwrap_or(("", rest));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = place.split_once('/').unwrap_or((place, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let is_port = |port: &&str| port.is_empty() || port.parse::<u16>().is_ok();
    if place.contains('@') || !ports.iter().all(is_port) {
        return Err(format!("its host or its port cannot be read. If they are right, {ENCODE}"));
    }
    let hosts = hosts.join(",");
    let ports = ports.join(",");
    let mut pairs = vec![
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    let mut shown_query = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let named = pair.split_once('=').filter(|(name, _)| is_setting_name(name));
        let (name, value) = named
            .ok_or(format!("what follows its ? is not name=value. If it has none, {ENCODE}"))?;
        pairs.push((name, value));
        if !name.ends_with("password") {
            shown_query.push(pair);
        }
    }
    let mut settings = UrlSettings::new();
    for (name, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
        let value = percent_decode_str(value)
            .decode_utf8()
            .map_err(|_| format!("its {name} is not UTF-8"))?;
        settings.insert(name.to_owned(), value.into_owned());
    }
    let mut shown = "postgresql://".to_owned();
    if !user.is_empty() {
        shown.extend(utf8_percent_encode(&percent_decode_str(user).decode_utf8_lossy(), RESERVED));
        shown.push('@');
    }
    shown.push_str(place);
    if !shown_query.is_empty() {
        shown.push('?');
        shown.push_str(&shown_query.join("&"));
    }
    // In `//host?user=me@corp&password=…`, the @ makes the query read as a user and a host.
    if credentials.contains("password=") || shown.contains("password=") {
        return Err("`password=` is not a setting of its own. Put ? or & before it, and write \
                    any @ among the settings as %40"
            .to_owned());
    }
    Ok((settings, shown))
}

fn is_setting_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c == '_')
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((ipv6, port)) => (ipv6, port.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

/// The settings for each of the hosts that are listed.
fn each_server(mut settings: UrlSettings) -> Result<Vec<UrlSettings>, String> {
    // Among several hosts, only the primary will do, because a standby's data may be out of date.
    let lists_several = |name| settings.get(name).is_some_and(|hosts| hosts.contains(','));
    if lists_several("host") || lists_several("hostaddr") {
        settings
            .entry("target_session_attrs".to_owned())
            .or_insert_with(|| "read-write".to_owned());
    }
    if !settings.contains_key("host") && !settings.contains_key("hostaddr") {
        // Where Debian's and Red Hat's builds put their socket, and where the others do.
        settings.insert("host".to_owned(), "/var/run/postgresql,/tmp".to_owned());
    }
    let list_of =
        |name| (name, settings.get(name).map_or(Vec::new(), |list| list.split(',').collect()));
    let lists = ["host", "hostaddr", "port"].map(list_of);
    let [(_, hosts), (_, addresses), _] = &lists;
    let count = hosts.len().max(addresses.len());
    if lists.iter().any(|(_, list)| list.len() > 1 && list.len() != count) {
        return Err("it lists more or fewer ports than hosts".to_owned());
    }
    let server = |index: usize| {
        let mut own = settings.clone();
        for (name, list) in lists.iter().filter(|(_, list)| list.len() > 1) {
            own.insert((*name).to_owned(), list[index].to_owned());
        }
        own
    };
    Ok((0..count).map(server).collect())
}

fn config_of(mut settings: UrlSettings, tls: &TlsSettings) -> Result<Config, String> {
    // Hosted databases put these in their URLs. The connection is in UTF-8 and without GSSAPI anyway.
    settings.retain(|name, value| {
        name != "client_encoding" && (name != "gssencmode" || value == "require")
    });
    settings.entry("application_name".to_owned()).or_insert_with(|| "sidecall".to_owned());
    let quoted = |value: &str| value.replace('\\', r"\\").replace('\'', r"\'");
    let pairs: Vec<_> =
        settings.iter().map(|(name, value)| format!("{name}='{}'", quoted(value))).collect();
    // The parser's errors name a setting, and never quote its value.
    let mut config: Config = pairs.join(" ").parse().map_err(|error: tokio_postgres::Error| {
        error
            .into_source()
            .map_or_else(|| "it cannot be read".to_owned(), |cause| cause.to_string())
    })?;
    let is_local = settings.get("host").is_some_and(|host| host.starts_with('/'));
    config.ssl_mode(if is_local { tokio_postgres::config::SslMode::Disable } else { tls.mode });
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if !settings.contains_key("keepalives_idle") {
        config.keepalives_idle(KEEPALIVE);
    }
    Ok(config)
}

/// Looks the password up in `file`, or else in `~/.pgpass`, with libpq's defaults for the settings
/// that are missing.
fn password_in_file(file: Option<PathBuf>, settings: &UrlSettings) -> Option<String> {
    let file = file.or_else(|| Some(env::home_dir()?.join(".pgpass")))?;
    let first_of = |name| settings.get(name).and_then(|list| list.split(',').next());
    let user = settings.get("user").cloned().or_else(|| variable_value("USER")).unwrap_or_default();
    let host = first_of("host").filter(|host| !host.starts_with('/')).unwrap_or("localhost");
    let port = first_of("port").filter(|port| !port.is_empty()).unwrap_or("5432");
    let database = settings.get("dbname").unwrap_or(&user);
    passfile::password_in(&passfile::read(&file)?, [host, port, database, &user])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_read_as_libpq_reads_it_and_shown_without_its_password() {
        let url =
            "postgres://me%40corp:p%40ss'\\?@[::1]:5433,b/shop?sslmode=require&password=new%20one";
        let (settings, shown) = split(url).unwrap();
        assert_eq!(shown, "postgresql://me%40corp@[::1]:5433,b/shop?sslmode=require");
        assert_eq!(split(&shown).unwrap().0["user"], "me@corp");
        assert_eq!([&settings["host"], &settings["port"]], ["::1,b", "5433,"]);
        assert_eq!(settings["password"], "new one");

        let address = Address::parse("postgresql://me:p%40ss'\\?@%2Ftmp/shop").unwrap();
        assert_eq!(address.servers[0].get_password(), Some(&b"p@ss'\\?"[..]));
    }

    #[test]
    fn no_mistake_shows_a_piece_of_the_password() {
        for url in [
            "postgresql://me:hunter@2hunter@host/db",
            "postgresql://me:hunter/2hunter@host/db",
            "postgresql://me:12/hunter@host/db",
            "postgresql://me:12/a?hunter@host/db",
            "postgresql://me:hunter",
            "postgresql:/me:hunter@host/db",
            "postgresql://me@host/db?password=a&hunter=2",
            "postgresql://host?password=hunter@2hunter",
            "postgresql://host:5432?password=a@hunter",
            "postgresql://host?user=me@corp&password=hunter",
            "postgresql://host/db&password=hunter",
            "postgresql://host/db?user=me?password=hunter",
            "postgresql://me:hunter%ff@host/db",
            "postgresql://me:hunter@host/db?sslmode=sure",
            "postgresql://me:hunter@host/db?colour=red",
            "postgresql+asyncpg://me:hunter@host/db",
            "jdbc:postgresql://host/db?password=hunter",
            "\"postgresql://me:hunter@host/db\"",
            "host=db user=me password=hunter",
        ] {
            assert!(is_meant_as_address(url), "{url}");
            let message = Address::parse(url).err().expect(url).to_string();
            assert!(!message.contains("hunter"), "{message}");
        }
        assert!(!is_meant_as_address("./postgresql://folder"));
    }
}
