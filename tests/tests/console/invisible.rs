//! The commands draw the same line as the console between spelling and hidden characters.

use toolward_tests::{Value, json, key_of};

use crate::{setup, shop};

const TEXTS: &str = include_str!("../../interop/console/invisible.json");

#[test]
fn approvals_and_pin_print_emoji_and_joined_words_and_spell_out_what_hides_data() {
    let texts: Value = serde_json::from_str(TEXTS).unwrap();
    let schema = json!({ "type": "object", "examples": [texts] });
    let shop = shop().tool(json!({ "name": "search", "inputSchema": schema }));
    let gateway = setup(&shop).start();
    let arguments = json!({ "amount": 900, "texts": texts });
    gateway.modern("alice").call("shop_refund", arguments);
    gateway.set("admin.listen", gateway.admin_address().to_string());

    for args in [&["approvals", "list"][..], &["pin"]] {
        let mut command = gateway.folder.command(args);
        let output = command.env("TOOLWARD_KEY", key_of("admin")).output();
        let printed = String::from_utf8(output.unwrap().stdout).unwrap();
        for (kind, is_as_written) in [("plain", true), ("hiding", false)] {
            for text in texts[kind].as_array().unwrap() {
                let found = printed.contains(&text.to_string());
                assert_eq!(found, is_as_written, "{text:?} in {printed}");
            }
        }
        assert!(printed.contains(r"pay\u200dpal"), "{printed}");
    }
}
