//! Where a user confirms a call that their client could not ask about.
//!
//! The agent has the link and its own credential, so neither is enough. The browser has to sign in at the
//! provider, or with a key that is kept for confirming.

use http::StatusCode;
use maud::{Markup, html};
use toolward_policy::Caller;

use super::parts::{Section, clipped, log_failure};
use super::session::Barred;
use super::{CONFIRM, Next, PAGE, Visit};
use crate::audit::Event;
use crate::budget::Account;
use crate::controls::Confirmation;
use crate::store::StoreError;
use crate::text::Person;
use crate::web::{Response, foreign};

pub(super) const SECTION: Section = Section {
    id: "confirm",
    title: "Calls to confirm",
    icon: "M5 12l5 5L20 7",
};

const NOT_CONFIRMED: &str = "Nothing was confirmed";
const GONE: &str = "This call has been answered already, or its link is over 15 minutes old. Have your client repeat the call.";
const MOST_LISTED: usize = 10;
const LONGEST_NAME: usize = 160;

impl Visit<'_> {
    pub(super) async fn confirmation_page(&mut self, id: &str) -> Response {
        let asked = match self.edge.gateway.confirmations.waiting(id).await {
            Ok(Some((asked, _))) => asked,
            Ok(None) => return self.setback(StatusCode::NOT_FOUND, NOT_CONFIRMED, GONE),
            Err(error) => return self.store_is_down(&error),
        };
        let visitor = match self.visitor().await {
            Ok(sign_in) => Some(sign_in.caller),
            Err(Barred::SignedOut) => None,
            Err(barred) => return self.barred_page(barred),
        };
        if !(visitor.as_ref()).is_some_and(|visitor| self.may_confirm(visitor, &asked.caller)) {
            return self.ask_for_the_user(&asked, visitor.as_deref()).await;
        }
        let mut charge = Account::of(&asked.caller).charge();
        if !charge.request(asked.size()).await {
            return self.no_room_page();
        }
        let page = self
            .site()
            .dialog(StatusCode::OK, "Confirm a call", &self.question(&asked));
        super::page::charged(page, charge)
    }

    pub(super) async fn take_confirmation(&mut self, id: &str) -> Response {
        let (form, sign_in) = match self.visitors_form().await {
            Ok(sent) => sent,
            Err(response) => return response,
        };
        let (gateway, visitor) = (&self.edge.gateway, &*sign_in.caller);
        let (asked, seen) = match gateway.confirmations.waiting(id).await {
            Ok(Some(waiting)) if form.get("nonce") == Some(&waiting.0.nonce) => waiting,
            Ok(_) => return self.setback(StatusCode::NOT_FOUND, NOT_CONFIRMED, GONE),
            Err(error) => return self.store_is_down(&error),
        };
        if !self.may_confirm(visitor, &asked.caller) {
            return self.ask_for_the_user(&asked, Some(visitor)).await;
        }
        let agrees = form.get("answer") == Some("confirm");
        match gateway.confirmations.decide(&asked, seen, agrees).await {
            Ok(true) => {}
            Ok(false) => return self.setback(StatusCode::CONFLICT, NOT_CONFIRMED, GONE),
            Err(error) => return self.store_is_down(&error),
        }
        let (name, title, next) = match agrees {
            true => (
                "call_confirmed",
                "Confirmed",
                "Go back to your client, and have it repeat the call. It runs once.",
            ),
            false => ("call_declined", "Declined", "The call will not run."),
        };
        let event = Event {
            name,
            caller: Some(visitor),
            ip: Some(self.ip),
            upstream: Some(&asked.upstream),
            tool: Some(&asked.name),
            ..Event::default()
        };
        let _written_when_the_log_is_back = gateway.audit.event(&event).await;
        let content = html! {
            h1 { (title) }
            p role="status" { (next) }
            p { a href=(self.site().url(PAGE)) { "Go to your account" } }
        };
        self.site().dialog(StatusCode::OK, title, &content)
    }

    /// The links of the calls that wait for `visitor`. `None` if there are none.
    pub(super) async fn confirmations_section(&mut self, visitor: &Caller) -> Option<Markup> {
        let confirmations = &self.edge.gateway.confirmations;
        if !self.snapshot.policy.asks_confirmation() {
            return None;
        }
        let mut waiting = Vec::new();
        for id in confirmations.ids_of(visitor).await.ok()?.into_iter().rev() {
            if waiting.len() < MOST_LISTED
                && let Some((asked, _)) = confirmations.waiting(&id).await.ok()?
            {
                waiting.push((
                    self.site().url(&format!("{CONFIRM}{id}")),
                    clipped(&asked.target(), LONGEST_NAME),
                ));
            }
        }
        (!waiting.is_empty()).then(|| {
            SECTION.card(&html! {
                ul.entries { @for (url, target) in waiting { li { a href=(url) { code { (target) } } } } }
            })
        })
    }

    fn may_confirm(&self, visitor: &Caller, caller: &Caller) -> bool {
        // With several issuers, one subject may be several people.
        let is_one_person =
            caller.issuer == visitor.issuer || self.snapshot.config.auth.oauth_issuers().len() <= 1;
        let by_key = visitor.has_confirming_key() && !caller.has_confirming_key() && is_one_person;
        visitor.subject == caller.subject
            && (by_key || self.is_in_person(visitor) && visitor.issuer == caller.issuer)
    }

    /// For a browser that is not signed in, or as a `visitor` who may not confirm the call.
    async fn ask_for_the_user(
        &mut self,
        asked: &Confirmation,
        visitor: Option<&Caller>,
    ) -> Response {
        let next = Next::Confirm(asked.id.clone());
        let provider = self.server.filter(|_| self.is_in_person(&asked.caller));
        match (
            provider,
            visitor.filter(|visitor| self.is_in_person(visitor)),
        ) {
            (Some(_), Some(other)) => {
                let content = html! {
                    h1 { "This call is not yours" }
                    p.notice.bad role="alert" {
                        span { "It was made by somebody other than " (foreign(&Person::of(other).to_string())) ", who is signed in here." }
                    }
                    (self.sign_out_form())
                };
                self.site()
                    .dialog(StatusCode::FORBIDDEN, NOT_CONFIRMED, &content)
            }
            (Some(server), None) => {
                let cookie = self.next_cookie(Some(&next));
                self.with(server)
                    .send_to_provider(None)
                    .await
                    .with_cookies(cookie)
            }
            (None, _) => {
                let notice = html! {
                    @if visitor.is_some() { p.notice.bad role="alert" { "The credential that you signed in with can't confirm this call." } }
                    p {
                        "The key that your client uses is not enough, since your assistant has it too. "
                        "The gateway's admin can make you one for confirming, with "
                        code { "toolward key new SUBJECT --scope " (Caller::CONFIRM_SCOPE) } ". Keep that one out of your clients."
                    }
                };
                let status = visitor.map_or(StatusCode::OK, |_| StatusCode::FORBIDDEN);
                self.key_page(status, Some(&next), &notice)
            }
        }
    }

    fn question(&self, asked: &Confirmation) -> Markup {
        let lines = asked.argument_lines();
        let client = (asked.caller.client.as_ref()).map(|id| {
            self.server
                .and_then(|it| it.client_name(id))
                .unwrap_or(id.clone())
        });
        html! {
            h1 { "Run this call?" }
            @for message in &asked.messages { p.notice.warn { (message) } }
            dl {
                dt { "The call" }
                dd { code { bdi { (asked.target()) } } }
                @if let Some(client) = client { dt { "From the client" } dd { (clipped(&client, LONGEST_NAME)) } }
                dt { "The server will get exactly these arguments" }
                // A box for each, so that a wrapped line of one argument can't pass for another argument.
                dd.arguments { @if lines.is_empty() { "None" } @for line in &lines { pre { (line) } } }
            }
            form method="post" action=(self.site().url(&format!("{CONFIRM}{}", asked.id))) {
                (self.token_field())
                input type="hidden" name="nonce" value=(asked.nonce);
                button.primary type="submit" name="answer" value="confirm" { "Confirm" }
                " "
                button type="submit" name="answer" value="decline" { "Decline" }
            }
        }
    }

    fn store_is_down(&self, error: &StoreError) -> Response {
        if self.edge.gateway.audit.may_log_stranger(Some(self.ip)) {
            log_failure("read or keep a confirmation", error);
        }
        let message = "The gateway can't reach its store. Try again shortly.";
        self.setback(StatusCode::SERVICE_UNAVAILABLE, NOT_CONFIRMED, message)
    }
}
