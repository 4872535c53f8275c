//! The system's files, which every confined child has.
//!
//! `/etc` is not given whole. It holds keys and passwords, which a child of root could read.

use std::path::{Path, PathBuf};

use toolward_sandbox::{Access, Grant};

const FOLDERS: [&str; 14] = [
    "/bin",
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    // These replace their `resolv.conf` whenever the network changes.
    "/run/resolvconf",
    "/run/systemd/resolve",
    "/sbin",
    "/sys/devices/system",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
    "/usr",
    "/var/cache/fontconfig",
];
const IN_ETC: [&str; 33] = [
    "alternatives",
    "apache2/mime.types",
    "ca-certificates",
    "crypto-policies",
    "debian_version",
    "fonts",
    "gai.conf",
    "gitattributes",
    "gitconfig",
    "group",
    "host.conf",
    "hostname",
    "hosts",
    "ld.so.cache",
    "locale.alias",
    "localtime",
    "lsb-release",
    "magic",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "resolv.conf",
    "services",
    "ssl/ca-bundle.pem",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "timezone",
];
/// How the names of runtimes' own folders in `/etc` begin. The rest is a version.
const RUNTIMES_IN_ETC: [&str; 3] = ["java", "ld-musl", "python3"];
const DEVICES: [&str; 5] = ["full", "null", "random", "urandom", "zero"];

/// Reads the disk.
pub(super) fn grants() -> impl Iterator<Item = Grant> {
    let etc = Path::new("/etc");
    let entries = etc.read_dir().into_iter().flatten().flatten();
    let runtimes = entries.filter(|entry| {
        let name = entry.file_name();
        (RUNTIMES_IN_ETC.iter()).any(|start| name.to_string_lossy().starts_with(start))
    });
    let readable = (FOLDERS.map(PathBuf::from).into_iter())
        .chain(IN_ETC.map(|name| etc.join(name)))
        .chain(runtimes.map(|entry| entry.path()))
        .flat_map(|path| path.canonicalize());
    let devices = DEVICES.map(|name| Grant::new(Path::new("/dev").join(name), Access::Write));
    (readable.map(|path| Grant::new(path, Access::Read))).chain(devices)
}
