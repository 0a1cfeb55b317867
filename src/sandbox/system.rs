//! The system's files, which every sandbox may read. Whole folders such as /etc and /usr are not
//! among them, because people keep keys there, and images keep projects in /usr/src.

use std::path::{Path, PathBuf};

const PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];
const UNDER_A_PREFIX: [&str; 8] =
    ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "include"];

const IN_ETC: &str = "\
    alternatives ld.so.cache ld.so.conf ld.so.conf.d os-release lsb-release debian_version \
    passwd group nsswitch.conf hosts host.conf resolv.conf gai.conf services protocols \
    localtime timezone locale.alias terminfo fonts matplotlibrc gitconfig magic \
    mime.types apache2/mime.types httpd/conf/mime.types \
    ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates crypto-policies \
    pki/ca-trust pki/tls/certs pki/tls/openssl.cnf";

/// Debian keeps parts of its interpreters in /etc, in folders whose names may end in a version.
const INTERPRETERS_IN_ETC: [&str; 4] = ["java", "perl", "python", "R"];

const OTHER_PATHS: [&str; 7] = [
    "/nix/store",
    "/var/cache/fontconfig",
    // Landlock itself hides the memory, files and environment of processes outside the sandbox.
    "/proc",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
    "/sys/fs/cgroup",
    "/sys/kernel/mm/transparent_hugepage",
];

/// The paths that every sandbox may read. Not all of them exist on a given system.
pub fn paths() -> impl Iterator<Item = PathBuf> {
    let programs = PREFIXES.into_iter().flat_map(|prefix| under_prefix(Path::new(prefix)));
    let settings = IN_ETC.split_whitespace().map(|name| Path::new("/etc").join(name));
    let belongs_to_interpreter = |name: &str| {
        INTERPRETERS_IN_ETC
            .contains(&name.split(|c: char| !c.is_alphabetic()).next().unwrap_or(name))
    };
    let in_etc = std::fs::read_dir("/etc").into_iter().flatten().flatten();
    let interpreters =
        in_etc.filter(move |it| it.file_name().to_str().is_some_and(belongs_to_interpreter));
    programs
        .chain(settings)
        .chain(interpreters.map(|entry| entry.path()))
        .chain(OTHER_PATHS.map(PathBuf::from))
}

/// Where an installation keeps its programs, libraries and their data.
pub fn under_prefix(prefix: &Path) -> [PathBuf; 8] {
    UNDER_A_PREFIX.map(|name| prefix.join(name))
}
