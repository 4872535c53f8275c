//! The test form, under conditions on claims.

use toolward_tests::json;

use super::Console;
use crate::Rig;
use crate::claims::with_temp;

#[test]
fn the_test_form_is_judged_by_the_admins_own_claims() {
    let rig = Rig::with(with_temp);
    let console = Console::of(&rig);
    for (agency, is_allowed) in [(None, true), (Some("Tempco"), false)] {
        (rig.provider).describe("ada", json!({ "groups": ["admin"], "agency": agency }));
        let session = console.sign_in(&rig, "ada");
        let request = console.api(&session, "POST", "tools/orders%2Frefund/test");
        let answer = request.json(&json!({ "arguments": {} })).send().json();
        assert_eq!(answer["ok"], is_allowed, "{answer}");
    }
}
