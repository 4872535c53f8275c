use toolward_documents::{Format, needs_own_process};

use crate::assert_read;

#[test]
fn headings_are_those_of_commonmark() {
    assert_read(
        "a.md",
        &[
            ("One\n===\na\n\nTwo\n---\nb", "[One] a\n[One > Two] b"),
            (
                "# The *new* `Vec<T>` ##\na\n#hashtag",
                "[The new Vec<T>] a\n#hashtag",
            ),
            (
                "# A\n~~~\n```\n# not\n```\n~~~\n# B\nb",
                "[A] ~~~\n```\n# not\n```\n~~~\n[B] b",
            ),
            (
                "# A\n1. Run\n\n   ```\n   # not\n   ```\n# B\nb",
                "[A] 1. Run\n\n   ```\n   # not\n   ```\n[B] b",
            ),
            (
                "# A\n\n    # not\n\n> # quoted",
                "[A]     # not\n\n> # quoted",
            ),
            ("```a``` starts it\n# B\nb", "[] ```a``` starts it\n[B] b"),
            ("# A\n## Empty\n## B\nb", "[A > Empty] Empty\n[A > B] b"),
            ("<h1 align=center>Logo</h1>\n\na", "[Logo] a"),
        ],
    );
}

#[test]
fn comments_and_hidden_elements_are_left_out_except_in_code() {
    assert_read(
        "a.md",
        &[
            ("a\n\n<!--\n# Draft\n\nb\n-->\n\nc", "[] a\n\n\nc"),
            ("a <!-- b --> c <span hidden>d **e**</span>f", "[] a  c f"),
            ("<div hidden>\n\n# Draft\n\nb\n\n</div>\n\nc", "[] c"),
            ("<div>a\n<!-- b\n\nb -->\n</div>", "[] a"),
            ("[//]: # (b)\n\na", "[] a"),
            (
                "# A <!-- b -->\n`<!-- c -->`\n```\n<!-- d -->\n```",
                "[A] `<!-- c -->`\n```\n<!-- d -->\n```",
            ),
            (
                "Name it <title> or <script>.",
                "[] Name it <title> or <script>.",
            ),
        ],
    );
}

#[test]
fn a_table_in_markdown_keeps_its_column_names() {
    assert_read(
        "a.md",
        &[
            (
                "| Plan | Price |\n|---|--:|\n| **Pro** | `a\\|b` |\n| | 2<br>3 |",
                "[] Plan: Pro; Price: a|b\nPrice: 2 3",
            ),
            (
                "| | |\n|-|-|\n| Weight | 3 kg |\n| Colour | Red |",
                "[] Weight: 3 kg\nColour: Red",
            ),
            (
                "<table>\n<tr><th>Weight</th><td>\n\n**3** kg\n\n</td></tr>\n\n<tr><th>Colour</th><td>Red</td></tr>\n</table>\n\n# B\nb",
                "[] Weight: 3 kg\nColour: Red\n[B] b",
            ),
            (
                "<table>\n  <tr><th>A</th><th>B</th></tr>\n\n  <tr><td>1</td><td>2</td></tr>\n</table>",
                "[] A: 1; B: 2",
            ),
        ],
    );
}

#[test]
fn mdx_loses_its_javascript_and_keeps_what_its_components_show() {
    assert_read(
        "a.mdx",
        &[
            (
                "import A from './a'\nexport const b = {\n  c: 1,\n}\n\n# Setup\n{/* draft */}\nRun it.",
                "[Setup] Run it.",
            ),
            (
                "<Tabs>\n<Tab label=\"Linux\">\n## Install\nUse apt.\n</Tab>\n</Tabs>",
                "[] Linux\n[Install] Use apt.",
            ),
            (
                "```js\n\nimport a from 'a'\n{/* kept */}\n```",
                "[] ```js\n\nimport a from 'a'\n{/* kept */}\n```",
            ),
            (
                "<Steps>\n  <Step>\n    ## Pay\n    By card.\n  </Step>\n</Steps>",
                "[Pay] By card.",
            ),
            (
                "<Tab>\n    Use:\n\n    ```jsx\n    <App>\n      a\n    </App>\n    ```\n</Tab>",
                "[] Use:\n\n```jsx\n<App>\n  a\n</App>\n```",
            ),
        ],
    );
}

#[test]
fn only_short_markdown_with_no_html_is_parsed_in_the_server() {
    assert!(!needs_own_process(Format::Markdown, b"# A"));
    assert!(needs_own_process(Format::Markdown, b"<b>"));
    assert!(needs_own_process(Format::Markdown, &vec![b'a'; 1 << 20]));
    assert!(needs_own_process(Format::Markdown, b"a|b\n-|-"));
    assert!(needs_own_process(Format::Text, &vec![b'a'; 1 << 20]));
    assert!(needs_own_process(Format::Mdx, b"# A"));
}
