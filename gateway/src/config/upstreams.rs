//! Checks the `upstreams` section.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use toolward_policy::{Located, Place};

use super::reader::{Checked, Reader};
use super::references::{Part, parts};
use super::text::{Entries, OneOrMore, Text};
use super::{
    Command, Http, Identity, Secret, Transport, Upstream, UpstreamOauth, file, server, values,
};

/// Pairs each optional setting's name with its place in the file, if it is set.
macro_rules! places {
    ($file:ident: $($setting:ident),*) => {
        [$((stringify!($setting), $file.$setting.as_ref().map(|value| value.place))),*]
    };
}

pub(super) fn all(file: &Entries<file::Upstream>, read: Reader<'_>) -> Checked<Vec<Upstream>> {
    let mut upstreams: Vec<Upstream> = Vec::new();
    for (name, written) in &file.0 {
        let upstream = upstream(name, written, read)?;
        if let Some(other) = upstreams
            .iter()
            .find(|other| other.prefix == upstream.prefix)
        {
            let place = written
                .prefix
                .as_ref()
                .map_or(name.place, |prefix| prefix.place);
            let wrong = format!(
                "`{}` has the same prefix as `{}`",
                upstream.name, other.name
            );
            let fix = "give each its own `prefix`; one upstream at most may have none";
            return Err(read.mistake(place, wrong, fix));
        }
        upstreams.push(upstream);
    }
    Ok(upstreams)
}

fn upstream(name: &Located<String>, file: &file::Upstream, read: Reader<'_>) -> Checked<Upstream> {
    if name.is_empty() || !name.chars().all(values::is_name_char) {
        let wrong = "an upstream's name can hold only letters, digits, `_` and `-`";
        let fix = "rename it: the name goes into URLs, tool names and the policy";
        return Err(read.mistake(name.place, wrong, fix));
    }
    let transport = match (&file.command, &file.url) {
        (Some(program), None) => Transport::Command(command(program, file, read)?),
        (None, Some(urls)) => Transport::Http(Box::new(http(urls, file, read)?)),
        _ => {
            let wrong = format!("`{}` needs either `command` or `url`", name.value);
            let fix = "give `command` to start a server, or `url` to call a running one";
            return Err(read.mistake(name.place, wrong, fix));
        }
    };
    let max_time = read.optional(&file.max_time, values::period)?;
    let minute = Duration::from_secs(60);
    let timeout = read.or(
        &file.timeout,
        values::period,
        minute.min(max_time.unwrap_or(minute)),
    )?;
    let max_time = max_time.unwrap_or(timeout.max(30 * minute));
    if let Some(written) = file.max_time.as_ref().filter(|_| max_time < timeout) {
        let fix = "raise it, or lower `timeout`";
        return Err(read.mistake(written.place, "`max_time` is shorter than `timeout`", fix));
    }
    Ok(Upstream {
        name: name.value.clone(),
        transport,
        prefix: read.or(&file.prefix, values::prefix, format!("{}_", name.value))?,
        timeout,
        max_time,
        identity: file.identity.as_ref().map(|identity| identity.value),
    })
}

fn command(program: &Text, file: &file::Upstream, read: Reader<'_>) -> Checked<Command> {
    let for_urls = places!(file: ca, client_cert, client_key, headers, forward_headers, oauth);
    refuse_misplaced(&for_urls, "url", read)?;
    if let Some(identity) = file
        .identity
        .as_ref()
        .filter(|kind| kind.value == Identity::Jwt)
    {
        let wrong = "the identity token travels in a header, and a child process has none";
        return Err(read.mistake(identity.place, wrong, "write `identity: meta`"));
    }
    let mut env = super::env_file::read(&file.env_file, read)?;
    for (name, value) in file.env.iter().flat_map(|env| &env.0) {
        if !values::is_env_name(name) {
            let fix = "write each as `NAME: value`";
            return Err(read.mistake(name.place, "this is not a variable's name", fix));
        }
        if value.is_absent() {
            continue;
        }
        env.push((
            name.value.clone(),
            Secret::new(read.get(value, values::any)?),
        ));
    }
    let args = read.each(file.args.as_ref().map_or(&[], |args| args), values::any)?;
    let cwd = read.path(&file.cwd, read.folder)?;
    Ok(Command {
        program: locate(&read.get(program, values::word)?, &cwd),
        args: args.into_iter().map(Secret::new).collect(),
        sandbox: super::sandbox::sandbox(file.sandbox.as_ref(), &env, read)?,
        env,
        env_file: (read.optional(&file.env_file, values::word)?).map(|it| read.folder.join(it)),
        substituted: substituted(file, read),
        cwd,
        shared: read.or(&file.shared, values::switch, false)?,
        max_children: read.or(&file.max_children, values::count, 64)?,
        idle: read.or(&file.idle, values::period, Duration::from_secs(600))?,
    })
}

fn substituted(file: &file::Upstream, read: Reader<'_>) -> Vec<Secret> {
    let args = file.args.iter().flat_map(|args| args.iter());
    let env = file.env.iter().flat_map(|env| &env.0);
    let mut values = Vec::new();
    for text in args.chain(env.map(|(_, value)| value)) {
        let parts = parts(&text.written).into_iter().flatten();
        let references = parts.filter(|part| !matches!(part, Part::Text(_)));
        values.extend(
            references
                .flat_map(|part| read.look_up(&part, text.place))
                .map(Secret::new),
        );
    }
    values
}

fn locate(program: &str, cwd: &Path) -> PathBuf {
    if program.contains('/') {
        return cwd.join(program);
    }
    let beside = std::env::current_exe().map(|own| own.with_file_name(program));
    beside
        .ok()
        .filter(|path| path.is_file())
        .unwrap_or_else(|| program.into())
}

fn http(urls: &Located<OneOrMore>, file: &file::Upstream, read: Reader<'_>) -> Checked<Http> {
    refuse_misplaced(
        &places!(file: args, env, env_file, cwd, shared, max_children, idle, sandbox),
        "command",
        read,
    )?;
    let replicas = read.each(&OneOrMore::texts(urls), values::url)?;
    if replicas.is_empty() {
        return Err(read.mistake(urls.place, "this list is empty", "give the server's URL"));
    }
    let client_cert = server::client_cert(&file.client_cert, &file.client_key, read)?;
    let headers = headers(file.headers.as_ref(), file.oauth.is_some(), read)?;
    let mut forward_headers = Vec::new();
    for written in file.forward_headers.iter().flat_map(|names| names.iter()) {
        let name = read.get(written, values::forwarded_header)?;
        if headers.contains_key(&name) {
            let wrong = "`headers` sets this header too";
            return Err(read.mistake(written.place, wrong, "keep it in one of the two"));
        }
        forward_headers.push(name);
    }
    Ok(Http {
        urls: replicas,
        ca: read.roots(&file.ca)?,
        client_cert,
        headers,
        forward_headers,
        oauth: file
            .oauth
            .as_ref()
            .map(|file| oauth(file, read))
            .transpose()?,
    })
}

pub(super) fn headers(
    file: Option<&Located<Entries<Text>>>,
    has_oauth: bool,
    read: Reader<'_>,
) -> Checked<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (written, value) in file.iter().flat_map(|headers| &headers.0) {
        if value.is_absent() {
            continue;
        }
        let name: Text = Text::new(&written.value, written.place);
        let name = read.get(&name, values::header_name)?;
        if name == AUTHORIZATION && has_oauth {
            let wrong = "`oauth` sets this header too";
            return Err(read.mistake(written.place, wrong, "keep one of the two"));
        }
        if !matches!(
            headers.try_insert(name, read.get(value, values::header_value)?),
            Ok(None)
        ) {
            return Err(read.mistake(written.place, "this header is given twice", "keep one"));
        }
    }
    Ok(headers)
}

fn oauth(file: &file::UpstreamOauth, read: Reader<'_>) -> Checked<UpstreamOauth> {
    Ok(UpstreamOauth {
        grant: file.grant,
        token_url: read.get(&file.token_url, values::url)?,
        ca: read.roots(&file.ca)?,
        client_id: read.get(&file.client_id, values::word)?,
        client_secret: read.get(&file.client_secret, values::secret)?,
        scopes: read.each(&file.scopes, values::scope)?,
        audience: read.optional(&file.audience, values::word)?,
        resource: read.optional(&file.resource, values::word)?,
    })
}

fn refuse_misplaced(
    settings: &[(&str, Option<Place>)],
    needs: &str,
    read: Reader<'_>,
) -> Checked<()> {
    match settings
        .iter()
        .find_map(|&(name, place)| Some((name, place?)))
    {
        Some((name, place)) => {
            let wrong = format!("`{name}` is only for an upstream with a `{needs}`");
            Err(read.mistake(place, wrong, "leave it out"))
        }
        None => Ok(()),
    }
}
