//! What is particular to GitHub. Read and not run: the provider is a mock.

use toolward_tests::{each, json};

use super::mocks::github::LOGIN;
use super::mocks::{Kind, Mock, Quirk};
use super::{Company, OUTSIDE_WHO, WRONG_REDIRECT_URI};

const APPS: [Kind; 3] = [Kind::GitHub, Kind::GitHubExpiring, Kind::GitHubApp];

// FastMCP #3492: the reply has commas between its scopes.
#[test]
fn github_is_asked_for_two_scopes_and_may_grant_a_wider_one() {
    let company = Company::start(Kind::GitHub);
    company.provider.state().quirk = Some(Quirk::GitHubWiderScope);
    assert_eq!(company.groups(&company.sign_in()), Kind::GitHub.groups());
    assert_eq!(
        company.provider.authorization().scopes(),
        ["read:org", "user:email"]
    );
}

// FastMCP #2587: with no `expires_in` and no refresh token, sessions ended early.
#[test]
fn a_token_that_never_expires_gives_a_grant_with_the_usual_lifetimes() {
    let company = Company::start(Kind::GitHub);
    let first = company.sign_in();
    let second = company.refresh(&first).tokens();
    assert_eq!([first.expires_in, second.expires_in], [870, 870]);
}

#[test]
fn every_page_of_organisations_and_teams_is_read() {
    each(APPS, |kind| {
        let team = "Other-Org/team-249";
        let policy = json!({ "version": 1, "rules": [
            { "name": "look", "allow": { "tools": ["orders/*"] } },
            { "name": "not-the-last-team", "who": { "groups": [team] }, "deny": { "tools": ["orders/refund"] } },
        ] });
        let company = Company::with(Mock::start(kind), |setup| {
            let setup = setup.set("auth.sign_in.organizations", json!(["other-org"]));
            setup.policy(&policy.to_string())
        });
        let organisations = (0..110).map(|n| format!("org-{n}"));
        let teams = (0..250).map(|n| format!("Other-Org/team-{n}"));
        company
            .provider
            .state()
            .groups
            .splice(..0, organisations.chain(teams));
        let tokens = company.sign_in();
        assert!(company.call(&tokens, "orders_search").succeeded());
        assert!(!company.call(&tokens, "orders_refund").succeeded());
    });
}

#[test]
fn an_organisation_that_the_config_does_not_name_is_no_group() {
    let company = Company::start(Kind::GitHub);
    let founded = ["admin", "admin/owners"].map(str::to_owned);
    company.provider.state().groups.extend(founded);
    assert_eq!(company.groups(&company.sign_in()), Kind::GitHub.groups());

    let deny = "{ name: no, who: { groups: [admin/owners] }, deny: { tools: [orders/*] } }";
    let folder = &company.gateway.folder;
    folder.write("policy.yaml", format!("{{ version: 1, rules: [{deny}] }}"));
    let checked = folder.run(&["check"]);
    assert!(
        checked.stderr.contains("this deny would miss them"),
        "{checked:?}"
    );
}

#[test]
fn an_except_of_a_team_that_nobody_is_said_to_be_in_is_refused() {
    let company = Company::start(Kind::GitHub);
    let folder = &company.gateway.folder;
    let config: toolward_tests::Value = folder.read("toolward.yaml").parse().unwrap();
    for who in ["/auth/sign_in/who", "/admin/who"] {
        let mut changed = config.clone();
        changed.pointer_mut(who).unwrap()["except"] = json!({ "groups": ["vendor/contractors"] });
        folder.write("changed.yaml", changed.to_string());

        let checked = folder.run(&["check", "-c", "changed.yaml"]);

        assert!(
            checked.stderr.contains("`vendor/contractors`"),
            "{checked:?}"
        );
    }
}

#[test]
fn nobody_hides_their_teams_by_taking_the_scope_out_of_the_url() {
    let company = Company::with(Mock::start(Kind::GitHub), |setup| {
        setup.set("auth.sign_in.who", "everyone")
    });
    company.assert_failed(&company.authorize_with_only("user:email"), "read:org");
}

#[test]
fn somebody_who_is_only_invited_or_has_skipped_saml_is_no_member() {
    for quirk in [Quirk::GitHubInvited, Quirk::GitHubNoSaml] {
        each(APPS, |kind| {
            let company = Company::start(kind);
            company.provider.state().quirk = Some(quirk);
            company.assert_failed(&company.authorize(), OUTSIDE_WHO);
        });
    }
}

#[test]
fn the_user_name_can_be_the_subject() {
    let company = Company::with(Mock::start(Kind::GitHub), |setup| {
        setup.set("auth.sign_in.claims.subject", "login")
    });
    assert_eq!(company.caller(&company.sign_in())["subject"], LOGIN);
}

#[test]
fn revoking_the_app_at_github_ends_the_grant_at_the_next_refresh() {
    each(APPS, |kind| {
        let company = Company::start(kind);
        let tokens = company.sign_in();
        company.provider.state().revoke_authorization();
        company.assert_ended(&tokens);
    });
}

#[test]
fn a_wrong_callback_url_is_named_if_the_registered_one_leads_to_the_gateway() {
    let company = Company::start(Kind::GitHub);
    company.provider.state().redirect_uri += "?wrong";
    company.assert_failed(&company.authorize(), WRONG_REDIRECT_URI);
}
