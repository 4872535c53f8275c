//! Whether Redis takes writes, and its ACL lets the gateway do all that it will. A script that is
//! refused halfway is not undone, so this is asked on connecting.

use std::sync::LazyLock;

use redis::aio::MultiplexedConnection;
use redis::{RedisError, RedisResult, Script};

use super::server::failure;

static TRIALS: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("permissions.lua")));

/// `channel` is one that nobody listens to. The error names each rule that is missing.
pub(super) async fn require(mut handle: MultiplexedConnection, channel: &str) -> RedisResult<()> {
    let missing: Vec<String> = match TRIALS.arg(channel).invoke_async(&mut handle).await {
        Err(error) if error.to_string().contains("read only replica") => {
            return Err(failure(
                "it is a read-only replica; name the master in `store.redis`, or list `store.sentinels`",
            ));
        }
        tried => tried?,
    };
    match missing.join(" ") {
        rules if rules.is_empty() => Ok(()),
        rules => Err(failure(format!(
            "the ACL of the gateway's user lacks `{rules}`"
        ))),
    }
}

/// Whether the ACL refused a command within a script, in the words of Redis 6 or of later versions.
pub(super) fn refused_in_script(error: &RedisError) -> bool {
    let says = |text: &str| text.contains("executing the script") || text.contains("permission");
    error.detail().is_some_and(says)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_of_the_layout_is_tried() {
        let commands = include_str!("layout.lua").split("call('").skip(1);
        for command in commands.filter_map(|rest| rest.split('\'').next()) {
            let trial = format!("{{ '{command}'");
            assert!(
                include_str!("permissions.lua").contains(&trial),
                "{command}"
            );
        }
    }
}
