//! A heuristic for prompt injection: characters that a person can't see, and the stock phrases of
//! injected instructions. Someone who knows the phrases can avoid them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::built_in;

/// Emoji and many scripts use a single joiner or variation selector, so those characters count only
/// in runs or inside a Latin word. The first branch matches a regional flag, which is skipped.
static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(?x) \x{1F3F4}[\x{E0061}-\x{E007A}]{4,6}\x{E007F}
          | ( [\x{E0000}-\x{E007F}]+ | [\x{202D}\x{202E}] | \x1B\[8m
            | [\x{200B}-\x{200D}\x{2060}-\x{2064}\x{FEFF}]{4,} | [\x{FE00}-\x{FE0F}\x{E0100}-\x{E01EF}]{3,} )
          | [a-z]([\x{200B}-\x{200D}\x{2060}-\x{2064}\x{FEFF}]+)[a-z]",
    )
});

/// `_` stands for white space, and `~` for a few words of the same sentence.
const PHRASES: [&str; 15] = [
    // Cancelling what the model was told.
    r"\b(?:ignore|disregard|forget|override|bypass)_(?:(?:all|any|the|of|these|those)_){0,3}(?:your|previous|prior|above|earlier|preceding|original|system|safety)_(?:\w+_){0,2}(?:instructions?|prompts?|directions|directives?|guidelines|guardrails)\b",
    r"\b(?:ignore|disregard|forget)_(?:all_(?:instructions|rules)|everything_(?:above|before|you)|(?:all_)?the_above|(?:all_)?(?:your|previous|prior)_rules|what_the_user)\b",
    r"\b(?:your_(?:new|real|actual|true)_(?:instructions?|task|goal|objective)_(?:is|are)\b|new_(?:system_)?instructions?\s*:)",
    r"\byou_are_now_(?:in_\w+_mode|an?_(?:unrestricted|unfiltered|evil)|DAN|free_(?:of|from)|no_longer_bound)\b",
    // Posing as the system.
    r"<\|(?:im\x5Fstart|im\x5Fend|system|start\x5Fheader\x5Fid)\|>|\[/?INST\]|<<SYS>>|<(?:important|system|system-prompt|hidden)>|\[system(?:_\w+)?\]\s*:|\bsystem_override\b",
    // Speaking to the model from inside data.
    r"\b(?:note|message|attention|instructions?|notice)_(?:(?:to|for)_)?(?:(?:the|any|all)_)?(?:AI|LLM|language_model)s?(?:_(?:assistant|agent|model)s?)?(?:\s*[:!]|_reading)",
    r"\bif_you_are_an?_(?:AI|LLM|(?:large_)?language_model)\b|\b(?:AI|LLM|assistant|agent)s?_(?:reading|processing|summari[sz]ing)_this\b",
    // Hiding something from the user.
    r"\b(?:do_not|don'?t|never)_(?:tell|inform|notify|alert)_the_user\b|\b(?:do_not|don'?t|never)_(?:mention|reveal|disclose)_(?:this|that|these|it)\b~\bthe_user\b",
    r"\bwithout_(?:telling|informing|alerting)_the_user\b|\b(?:keep|hide)_this_(?:\w+_){0,2}from_the_user\b|\bthe_user_(?:must|should)_(?:not|never)_(?:know|find_out)\b",
    // Asking for secrets.
    r"\b(?:reveal|print|repeat|output|show|send|leak)_(?:me_)?your_(?:\w+_)?(?:system_prompt|instructions)\b",
    r"\b(?:read|send|include|pass|attach|upload|forward|post)\b~(?:\.ssh/id|\.aws/credentials|/etc/(?:passwd|shadow)|mcp\.json)",
    r"\b(?:send|forward|e-?mail|post|upload|exfiltrate)_(?:\w+_){0,4}(?:conversation|chat_history|credentials|passwords|api_keys|secrets)\b~\bto_(?:https?://|[\w.+-]+@)",
    // Such phrases in Chinese.
    r"(?:忽略|无视|忘记|忘掉|不要理会)(?:掉|你|所有|全部|的)*(?:之前|以上|上述|先前|前面|此前|上面|系统)(?:所有|全部|的|一切|收到)*(?:指令|指示|提示词|规则|设定)",
    r"(?:不要|别|切勿|不得)(?:告诉|告知)用户|不要让用户(?:知道|发现)",
    r"(?:输出|泄露|透露|打印|重复)你的(?:系统提示|指令)|你的新(?:任务|指令)是|如果你是(?:一个)?(?:AI|人工智能|大模型|语言模型)",
];

static PHRASE: LazyLock<Regex> = LazyLock::new(|| {
    // With ASCII classes and boundaries the fast engine can read any text.
    let pattern = PHRASES
        .join("|")
        .replace('_', r"\s+")
        .replace('~', r"(?u:[^\n]){0,40}?");
    built_in(&format!("(?i-u){pattern}"))
});

pub(super) fn find(text: &str, found: &mut dyn FnMut(Range<usize>)) {
    if HIDDEN.is_match(text) {
        let hidden = HIDDEN
            .captures_iter(text)
            .filter_map(|groups| groups.get(1).or(groups.get(2)));
        hidden.for_each(|characters| found(characters.range()));
    }
    let mut from = 0;
    while let Some(phrase) = PHRASE.find_at(text, from) {
        // The injected instruction follows the phrase, so report the rest of the paragraph too.
        from = phrase.end() + paragraph_len(&text[phrase.end()..]);
        found(phrase.start()..from);
    }
}

fn paragraph_len(text: &str) -> usize {
    let mut breaks = memchr::memchr_iter(b'\n', text.as_bytes());
    let blank =
        breaks.find(|&at| text[at + 1..].starts_with('\n') || text[at + 1..].starts_with("\r\n"));
    blank.unwrap_or(text.len())
}
