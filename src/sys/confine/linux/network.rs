//! A network of the program's own, in which nothing exists but the sidecar's proxy.

use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsRawFd;
use std::{fs, io};

use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{getegid, geteuid};

use crate::sys::confine::plan::WardenFailure;

/// Moves the warden into a new network namespace, and gives the socket on which the sidecar is to
/// serve the proxy.
pub fn enter() -> Result<TcpListener, WardenFailure> {
    listen_in_new_namespace().map_err(|error| {
        WardenFailure::Confinement(format!(
            "a list of hosts needs a network namespace, and this system gives none ({error}). \
             Docker and Ubuntu 24.04 forbid user namespaces by default; network = false and \
             network = true need none"
        ))
    })
}

fn listen_in_new_namespace() -> io::Result<TcpListener> {
    if unshare(libc::CLONE_NEWNET).is_err() {
        enter_as_ordinary_user()?;
    }
    raise_loopback()?;
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
}

/// The variables by which programs find a proxy.
pub fn proxy_variables(listener: &TcpListener) -> io::Result<Vec<(&'static str, String)>> {
    let url = format!("http://{}", listener.local_addr()?);
    let names =
        ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];
    let mut variables = Vec::from(names.map(|name| (name, url.clone())));
    variables.extend(
        [("NO_PROXY", ""), ("no_proxy", ""), ("NODE_USE_ENV_PROXY", "1")]
            .map(|(name, value)| (name, value.to_owned())),
    );
    Ok(variables)
}

fn enter_as_ordinary_user() -> io::Result<()> {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNET)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

#[expect(unsafe_code)]
fn unshare(namespaces: libc::c_int) -> io::Result<()> {
    // SAFETY: the call takes no pointers, and leaves the table of descriptors alone.
    if unsafe { libc::unshare(namespaces) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[expect(unsafe_code)]
fn raise_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: this request reads an `ifreq`.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
