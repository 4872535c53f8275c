//! A stdio MCP server for the sandbox's tests. Its tool `try` takes `words`: an operation, and the file,
//! port or process of the test's to try it on. The result's text is `ok VALUE`, or the error's name.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixStream};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use nix::errno::Errno;
use nix::sys::signal::{Signal, raise};
use rustix::process::{Pid, Resource, Rlimit, kill_process, prlimit};
use serde_json::{Value, json};

fn main() -> io::Result<()> {
    // Process ids repeat from one PID namespace to the next.
    let identity = format!("{} {:?}", std::process::id(), SystemTime::now());
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let mut response = match request["method"].as_str() {
            _ if request["id"].is_null() => continue,
            Some("initialize") => json!({ "result": {
                "protocolVersion": "2025-06-18",
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "probe", "version": "1" },
            }}),
            Some("tools/list") => json!({ "result": {
                "tools": [{ "name": "try", "inputSchema": { "type": "object" } }],
            }}),
            Some("tools/call") => {
                let words = request["params"]["arguments"]["words"].as_array();
                let words = Vec::from_iter(words.into_iter().flatten().filter_map(Value::as_str));
                let text = describe(attempt(&words, &identity));
                json!({ "result": { "content": [{ "type": "text", "text": text }] } })
            }
            _ => json!({ "error": { "code": -32601, "message": "no such method" } }),
        };
        response["jsonrpc"] = json!("2.0");
        response["id"] = request["id"].clone();
        writeln!(io::stdout(), "{response}")?;
    }
    Ok(())
}

fn describe(outcome: io::Result<String>) -> String {
    match outcome {
        Ok(value) => format!("ok {value}"),
        Err(error) => (error.raw_os_error()).map_or(error.to_string(), |number| {
            format!("{:?}", Errno::from_raw(number))
        }),
    }
}

fn attempt(words: &[&str], identity: &str) -> io::Result<String> {
    match *words {
        ["identity"] => Ok(identity.to_owned()),
        ["pid"] => Ok(std::process::id().to_string()),
        ["arguments"] => Ok(Vec::from_iter(std::env::args().skip(1)).join(" ")),
        ["variable", name] => std::env::var(name).map_err(io::Error::other),
        // The gateway may mask a secret in a result, so the search for one is made here.
        ["any-variable-holds", text] => {
            Ok((std::env::vars().any(|(_, value)| value.contains(text))).to_string())
        }
        ["read", path] => Ok(String::from_utf8_lossy(&fs::read(path)?).into_owned()),
        ["list", path] => {
            let entries = fs::read_dir(path)?.flatten();
            Ok(Vec::from_iter(entries.flat_map(|it| it.file_name().into_string())).join(" "))
        }
        ["get", address] => get(TcpStream::connect(address)?, "/", address),
        ["proxy-get", address] => get(proxy()?, &format!("http://{address}/"), address),
        ["proxy-connect", address] => tunnel(address),
        ["unix-read", path] => {
            Ok(io::Read::read(&mut UnixStream::connect(path)?, &mut [0])?.to_string())
        }
        ["start-processes", most] => start_processes(number(most)?),
        ["run", program, ref args @ ..] => {
            let output = Command::new(program).args(args).output()?;
            match output.status.success() {
                true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
                false => Err(io::Error::other(String::from_utf8_lossy(&output.stderr))),
            }
        }
        _ => act(words).map(|()| String::new()),
    }
}

/// The operations that give no value.
fn act(words: &[&str]) -> io::Result<()> {
    match *words {
        ["open", path] => File::open(path).map(drop),
        ["open-to-write", path] => File::options().write(true).open(path).map(drop),
        ["create", path] => File::create_new(path)?.write_all(b"from the probe"),
        ["truncate", path] => Ok(nix::unistd::truncate(path, 0)?),
        ["delete", path] => fs::remove_file(path),
        ["rename", from, to] => fs::rename(from, to),
        ["hard-link", from, to] => fs::hard_link(from, to),
        ["symlink", target, link] => symlink(target, link),
        ["make-folder", path] => fs::create_dir(path),
        // From the inside out, since Landlock's check of a path takes longer the deeper that is.
        ["nest-folders", path, depth] => {
            let [top, above, moved] = ["d", "e", "e/d"].map(|name| format!("{path}/{name}"));
            fs::create_dir(&top)?;
            (1..number(depth)?).try_for_each(|_: u32| {
                fs::create_dir(&above)?;
                fs::rename(&top, &moved)?;
                fs::rename(&above, &top)
            })
        }
        // It is never attached, so only this process ever has it.
        ["make-file-system"] => {
            use nix::sched::{CloneFlags, unshare};
            unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
            rustix::mount::fsopen("overlay", rustix::mount::FsOpenFlags::FSOPEN_CLOEXEC)?;
            Ok(())
        }
        ["chmod", path] => fs::set_permissions(path, Permissions::from_mode(0o640)),
        // A process ignores this signal unless it has asked for it.
        ["signal", id] => Ok(kill_process(pid(id)?, rustix::process::Signal::WINCH)?),
        ["prlimit", id] => {
            let (current, maximum) = (Some(0), Some(0));
            prlimit(Some(pid(id)?), Resource::Core, Rlimit { current, maximum })?;
            Ok(())
        }
        ["udp-echo", address] => {
            let socket = UdpSocket::bind("127.0.0.1:0")?;
            socket.connect(address)?;
            socket.send(b"?")?;
            socket.recv(&mut [0]).map(drop)
        }
        ["unix", path] => UnixStream::connect(path).map(drop),
        ["abstract", name] => {
            UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?).map(drop)
        }
        ["allocate-mib", count] => {
            let mut bytes = Vec::<u8>::new();
            let reserved = bytes.try_reserve_exact(number::<usize>(count)? << 20);
            std::hint::black_box(bytes);
            Ok(reserved.map_err(|_| Errno::ENOMEM)?)
        }
        // The lock on the file lasts for as long as the process, which is in a session of its own.
        ["detach-with-lock", path] => {
            let file = File::create(path)?;
            file.lock()?;
            let mut command = Command::new("setsid");
            command.args(["--fork", "sleep", "120"]).stdin(file);
            command.stdout(Stdio::null()).stderr(Stdio::null());
            command.status().map(drop)
        }
        ["exit", status] => std::process::exit(number(status)?),
        ["die"] => Ok(raise(Signal::SIGUSR1)?),
        _ => Err(io::Error::other("no such operation")),
    }
}

fn number<T: std::str::FromStr>(text: &str) -> io::Result<T> {
    text.parse().map_err(|_| io::Error::other("not a number"))
}

fn pid(text: &str) -> io::Result<Pid> {
    Pid::from_raw(number(text)?).ok_or_else(|| io::Error::other("not a process id"))
}

fn proxy() -> io::Result<TcpStream> {
    let url = std::env::var("HTTP_PROXY").map_err(io::Error::other)?;
    TcpStream::connect(url.trim_start_matches("http://"))
}

/// Gives the whole response.
fn get(mut server: TcpStream, target: &str, host: &str) -> io::Result<String> {
    let request = format!("GET {target} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
    server.write_all(request.as_bytes())?;
    io::read_to_string(server)
}

/// Gives the response that came through the tunnel, or the proxy's refusal.
fn tunnel(address: &str) -> io::Result<String> {
    let mut proxy = BufReader::new(proxy()?);
    let request = format!("CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n\r\n");
    proxy.get_mut().write_all(request.as_bytes())?;
    let mut response = String::new();
    while !response.ends_with("\r\n\r\n") && proxy.read_line(&mut response)? > 0 {}
    if response.starts_with("HTTP/1.1 200") {
        return get(proxy.into_inner(), "/", address);
    }
    proxy.read_to_string(&mut response)?;
    Ok(response)
}

/// Gives how many could run at once.
fn start_processes(most: usize) -> io::Result<String> {
    let start = |_| Command::new("cat").stdin(Stdio::piped()).spawn().ok();
    let mut started = Vec::from_iter((0..most).map_while(start));
    for process in &mut started {
        process.wait()?;
    }
    Ok(started.len().to_string())
}
