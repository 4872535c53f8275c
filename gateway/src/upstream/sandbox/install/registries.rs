//! The hosts that an installer needs: the public registries, and any mirror that it is told of.

use std::sync::LazyLock;

use regex::Regex;
use toolward_sandbox::Program;
use url::Url;

use super::command_line::CommandLine;
use crate::config::HostRule;
use crate::upstream::child_environment::is_for_installers;

#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"https?://[^\s"',]+"#).expect("a valid pattern"));

/// `settings` are the texts of the installer's settings files.
pub(super) fn find(
    public: &[&str],
    line: &CommandLine,
    program: &Program,
    settings: &[String],
) -> Vec<HostRule> {
    let variables = program.env.iter();
    let variables = variables.filter(|(name, _)| is_for_installers(name));
    let lines = settings.iter().flat_map(|text| text.lines()).map(str::trim);
    // npm's settings also name the author's home page, and proxies.
    let is_of_packages = |line: &&str| {
        let name = line.split('=').next().unwrap_or_default();
        !line.starts_with(['#', ';']) && !name.starts_with("init") && !name.contains("proxy")
    };
    let texts = (public.iter().copied())
        .chain(line.values())
        .chain(variables.filter_map(|(_, value)| value.to_str()))
        .chain(lines.filter(is_of_packages));
    let addresses = texts.flat_map(|text| ADDRESS.find_iter(text));
    let urls = addresses.flat_map(|address| Url::parse(address.as_str()));
    urls.filter_map(|url| HostRule::mirror(&url)).collect()
}
