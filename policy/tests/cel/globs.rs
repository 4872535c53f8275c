use proptest::prelude::*;

use crate::{NO, YES, gives, gives_for, load, refused, value_for};

const DOTENV: &str = "args.x.glob('**/.env*')";

#[test]
fn a_path_matches_when_every_server_would_take_it_for_a_match() {
    let padded = format!("/p/{}.env", "./".repeat(50_000));
    let detour = format!("/p/{}/../.env", "x\n".repeat(500_000));
    #[rustfmt::skip]
    gives_for(DOTENV, YES, &[
        ".env", "./.env", "/p/.env", "/p/.env/", "/p/.env/.", "/p//x/../.env", "../.env", "~/.env",
        "/p/.env.local", "/p/.env copy", "/p/.env.", "/p/.env ", "/p/.env\0", "/p/.env\0.txt",
        "/p/.env::$DATA", r"C:\p\.env", "file:///p/.env", "/p/a\nb/.env", &padded, &detour,
    ]);
}

#[test]
fn a_path_that_only_some_servers_would_take_for_a_match_has_no_answer() {
    let dots = format!("/p/.env{}", ".".repeat(5000));
    #[rustfmt::skip]
    gives_for(DOTENV, None, &[
        "/p/.ENV", r"p\.env", r"/p/x\..\.env", r"\\?\C:\p\.env", "/p/%2eenv", "/p/%252Eenv", "/p%2f.env",
        "file:///p/%2Eenv", "file:///p/.e\nnv", "FILE://host/p/.env?a/b", " .env", "/p/.env\n",
        "'.env'", "\"/p/.env\"", "/p/.env\0/x", "/p/.env%00/x", "/p/.env/x/..", "/p/.env/. ",
        "/p/.env/x/..;/", "C:.env", "/p/ENV~1", "/p/ENV~1.LOC", "/p/.e\u{200c}nv", &dots,
    ]);
    gives_for(
        "args.x.glob('**/.ssh/**')",
        None,
        &["/h/.ßh/id", "/h/.ſsh/id", "/h/.ssh./id"],
    );
    gives_for(
        "args.x.glob('**/café')",
        None,
        &["/p/cafe\u{301}", "/p/CAFÉ"],
    );
}

#[test]
fn other_paths_and_text_that_is_no_path_do_not_match() {
    let line = "let rate = \"100%\"; // see ../.env, C:\\p\\.env or %2e%2e/%41\n";
    let (code, prose) = (line.repeat(20_000), "Words, and é. ".repeat(300_000));
    let (listing, base64) = ("/a/b%20c\\d\n".repeat(100_000), "QUJD/0+x".repeat(130_000));
    #[rustfmt::skip]
    gives_for(DOTENV, NO, &[
        "", "/", "..", "/p/env", "/p/a.env", "/p/.env/../a", "/p/.env/bin/python", "50% off", "HEAD~1",
        "Copy .env.example to .env", ".env\nnode_modules/\n*.log\n", ".env\r\ndist\r\n", "a\0b",
        r#"load("../.env")"#, r#"re.compile(r"\.env")"#, "process.env.HOME", "file: a.txt",
        "volumes:\n- ./.env:/app/.env:ro\nports: [80]\n", line, &code, &prose, &listing, &base64,
    ]);
}

#[test]
fn a_folder_has_only_the_paths_that_no_reading_takes_out_of_it() {
    let inside = "args.x.glob('/srv/p/**')";
    gives_for(
        inside,
        YES,
        &[
            "/srv/p",
            "//srv/./p/a b/100%.txt",
            "/srv/p/a%20b",
            "/srv/p/a\nb",
        ],
    );
    gives_for(
        inside,
        NO,
        &["/srv/px", "/srv/p/../x", "/etc/srv/p/a", "a.txt", "/../etc"],
    );
    #[rustfmt::skip]
    gives_for(inside, None, &[
        "/srv/p/link/../a", r"/srv/p/a\..\..\x", "/srv/p/%2e%2e/x", "/srv/p/.. /x", "/SRV/p/a",
        "/../srv/p/a", "C:/srv/p/a", "file:///srv/p/a", "p/a", "../../srv/p/a", "~/p/a",
    ]);
    gives_for(
        "args.x.glob('**/*.md')",
        None,
        &["/p/a.sh\0.md", "/p/a.sh:.md", "/p/a.sh;.md"],
    );
}

#[test]
fn a_path_from_another_root_has_no_answer_if_it_could_be_the_same_file() {
    for (pattern, yes, unsure, no) in [
        (
            "~/.ssh/**",
            "~/.ssh/id",
            &["/home/a/.ssh/id", "$HOME/.ssh/id", "~a/.ssh", ".ssh/id"][..],
            "~/ssh",
        ),
        (
            "docs/*.md",
            "./docs/a.md",
            &["/p/docs/a.md", "../docs/a.md"],
            "old/docs/a.md",
        ),
        (
            "C:/data/**",
            r"C:\data\a",
            &["c:/data/a", "/mnt/c/data/a", r"\data\a"],
            r"C:\other",
        ),
    ] {
        let expression = format!("args.x.glob('{pattern}')");
        gives_for(&expression, YES, &[yes]);
        gives_for(&expression, None, unsure);
        gives_for(&expression, NO, &[no]);
    }
}

#[test]
fn a_relative_path_that_could_be_the_end_of_a_pattern_has_no_answer() {
    #[rustfmt::skip]
    let cases = [
        ("**/p/secrets/**", &["secrets/a", "./secrets/a/b", "x/../Secrets/a", "../secrets/a", "~/secrets/a"][..],
            &["secrets", "a", "src/a.rs", "docs/secrets/a", "/q/secrets/a"][..]),
        ("**/p/**/keys/*.pem", &["keys/a.pem", "x/keys/a.pem"], &["a.pem", "x/a.pem"]),
        ("**/p/.env", &[".env"], &["x/.env", "env"]),
        ("**/.git/config", &[], &["config", "./config", "config/a", "src/config"]),
        ("**/secrets/*.txt", &[], &["a.txt", "docs/a.txt"]),
    ];
    for (pattern, unsure, no) in cases {
        let expression = format!("args.x.glob('{pattern}')");
        gives_for(&expression, None, unsure);
        gives_for(&expression, NO, no);
    }
}

#[test]
fn a_pattern_that_ends_with_a_slash_is_the_folder_and_all_that_is_in_it() {
    for pattern in ["**/secrets/", "/p/secrets/", "**/{secrets/,a.pem}"] {
        let expression = format!("args.x.glob('{pattern}')");
        let within = ["/p/secrets", "/p/secrets/prod.txt", "/p/secrets/a/b"];
        gives_for(&expression, YES, &within);
        gives_for(&expression, NO, &["/p", "/p/secrets.txt"]);
    }
    gives_for("args.x.glob('**/secrets')", NO, &["/p/secrets/prod.txt"]);
}

#[test]
fn patterns_have_wildcards_classes_and_braces() {
    for (patterns, yes, no) in [
        ("'/p/*'", &["/p/a", "/p/.a"][..], &["/p", "/p/a/b"][..]),
        ("'/p/**/a'", &["/p/a", "/p/x/y/a"], &["/p/xa"]),
        (
            "'/p/?.rs'",
            &["/p/a.rs", "/p/é.rs"],
            &["/p/.rs", "/p/ab.rs"],
        ),
        (
            "'/p/[a-c][!0-9]'",
            &["/p/bx"],
            &["/p/dx", "/p/a1", "/p/a/x"],
        ),
        ("'/p/[]*{]+'", &["/p/]+", "/p/*+", "/p/{+"], &["/p/a+"]),
        (
            "'{/p/*.{pem,key},**/id}'",
            &["/p/a.key", "/q/id"],
            &["/p/a.pub"],
        ),
        ("['/a', '/b/']", &["/a", "/b"], &["/c"]),
    ] {
        gives_for(&format!("args.x.glob({patterns})"), YES, yes);
        gives_for(&format!("args.x.glob({patterns})"), NO, no);
    }
    gives(DOTENV, &[("1", None), (r#"[".env"]"#, None)]);
}

#[test]
fn a_pattern_that_would_not_mean_what_it_seems_to_is_refused() {
    for (patterns, words) in [
        ("args.y", "in quotes"),
        ("[]", "in quotes"),
        ("'**.env'", "stands alone"),
        ("'/a/../b'", "`..`"),
        (r"r'C:\a'", "write `/`"),
        ("'file:///a'", "no scheme"),
        ("'!a'", "negated"),
        ("'[a'", "not closed"),
        ("'[z-a]'", "backwards"),
        ("'{a,b'", "not closed"),
        (&format!("'{}'", "{a,b}".repeat(40)), "more than 256"),
    ] {
        refused(&format!("args.x.glob({patterns})"), words);
    }
}

proptest! {
    #![proptest_config(crate::seeded(16))]

    #[test]
    fn no_mix_of_spellings_hides_a_file(
        mixes in prop::collection::vec((
            r#"( |'|file://|C:)?"#,
            r"(/|\\|%2[fF]|%5c)((\.|x/\.\.|x\\%2e%2e)?(/|\\|%2f)){0,3}",
            r"(\.|%2e|%252e)[eE](n|%6e)[vV]",
            r"(/|/\.|\\|\.| |\x00x|::\$DATA|/x/\.\.)?",
        ), 40),
    ) {
        let policy = load("args.x.glob('**/.env')").unwrap();
        for (start, separator, name, end) in mixes {
            let path = format!("{start}/p{separator}{name}{end}");
            prop_assert!(value_for(&policy, &path).as_deref() != NO, "{path:?}");
        }
    }
}
