//! The link that a client was given, and the way from it to an upstream's sign-in and back.

use http::StatusCode;
use maud::html;
use toolward_policy::Caller;

use super::session::Barred;
use super::{Next, PAGE, Visit};
use crate::accounts::{Actor, Asks, Link, UpstreamAccounts};
use crate::auth::server::{ErrorCode, OAuthError};
use crate::text::Person;
use crate::web::{Response, foreign};

pub(super) const NOT_CONNECTED: &str = "Not connected";

impl Visit<'_> {
    pub(super) fn go_on(&self, next: Option<&Next>) -> Response {
        let path = next.map_or(PAGE.to_owned(), Next::path);
        Response::redirect(&self.site().url(&path))
    }

    pub(super) async fn open_link(&mut self, upstream: &str) -> Response {
        let query = self.query().unwrap_or_default();
        let Some(link) = query.get("link").and_then(Link::parse) else {
            let error = ErrorCode::InvalidRequest.saying("this link is not whole");
            return self.problem(NOT_CONNECTED, &error);
        };
        let caller = match self.visitor().await {
            Ok(sign_in) => sign_in.caller,
            Err(Barred::SignedOut) => return self.ask_who(Some((upstream, &link))).await,
            Err(barred) => return self.barred_page(barred),
        };
        let usable = self.accounts_for(&caller, upstream);
        let accounts = (usable.clone()).or_else(|| {
            self.accounts_at(upstream)
                .filter(|_| self.is_in_person(&caller))
        });
        let asks = (accounts.as_ref()).and_then(|it| it.open_link(&link, &caller));
        match (accounts.zip(asks), usable) {
            (Some((accounts, asks)), usable) => {
                let cookie = self
                    .link_cookie(upstream, &link)
                    .filter(|_| usable.is_none());
                let response = self.take_next_step(&accounts, &caller, &asks).await;
                response.with_cookies(cookie)
            }
            (None, Some(accounts)) => {
                accounts.refuse_link(self.actor(&caller)).await;
                self.somebody_elses(&caller, upstream, link)
            }
            (None, None) => self.no_such_upstream(),
        }
    }

    /// Has a browser sign in as the link's caller would.
    pub(super) async fn ask_who(&mut self, link: Option<(&str, &Link)>) -> Response {
        let may_be = |issuer: &str| link.is_none_or(|(_, link)| link.is_for_issuer(issuer));
        let next = link.map(|(upstream, link)| Next::Connect(upstream.to_owned(), link.clone()));
        let next = next.as_ref();
        if let Some(server) = self
            .server
            .filter(|server| may_be(server.provider_issuer()))
        {
            let cookie = self.next_cookie(next);
            return self
                .with(server)
                .send_to_provider(None)
                .await
                .with_cookies(cookie);
        }
        let has_no_keys = self.snapshot.config.auth.keys.is_empty();
        if may_be(Caller::ANONYMOUS_ISSUER)
            && (next.is_some() || has_no_keys)
            && let Some(response) = self.enter_anonymously(next).await
        {
            return response;
        }
        let notice = html! {
            @if let Some((upstream, _)) = link { p { "To connect " b { (upstream) } ", first show that this link was made for you." } }
        };
        self.key_page(StatusCode::OK, next, &notice)
    }

    /// Sends the browser to the upstream's sign-in, unless there are values to enter first.
    pub(super) async fn take_next_step(
        &mut self,
        accounts: &UpstreamAccounts,
        caller: &Caller,
        asks: &Asks,
    ) -> Response {
        let has_values = !accounts.settings().personal_names().is_empty();
        let account = accounts.connected(caller).await;
        if has_values && account.is_ok_and(|account| account.id == asks.refused) {
            return self.to_refused_page(accounts.name());
        }
        let actor = self.actor(caller);
        let begun = async {
            self.check_visitor_may_change(caller, accounts.name())?;
            let entered = accounts
                .summary(caller)
                .await?
                .map_or(Vec::new(), |it| it.personal);
            let needed = accounts.settings().personal_names();
            match accounts.takes_grant()
                && needed
                    .iter()
                    .all(|name| entered.iter().any(|it| it == name))
            {
                true => accounts.begin(actor, &asks.scopes).await.map(Some),
                false => Ok(None),
            }
        };
        match begun.await {
            Ok(Some(url)) => Response::redirect(url.as_str()),
            Ok(None) => self.to_upstream_page(accounts.name()),
            Err(error) => self.problem(NOT_CONNECTED, &error),
        }
    }

    pub(super) async fn upstream_callback(&mut self, upstream: &str) -> Response {
        let caller = match self.visitor().await {
            Ok(sign_in) => sign_in.caller,
            Err(Barred::SignedOut) => {
                let error = ErrorCode::AccessDenied
                    .saying("this browser did not begin this, or has signed out since");
                return self.problem(NOT_CONNECTED, &error);
            }
            Err(barred) => return self.barred_page(barred),
        };
        let Some(accounts) = self.accounts_for(&caller, upstream) else {
            return self.no_such_upstream();
        };
        let answer = self
            .check_visitor_may_change(&caller, upstream)
            .and_then(|()| self.query());
        let finished = match answer {
            Ok(answer) => accounts.finish(self.actor(&caller), &answer).await,
            Err(error) => Err(error),
        };
        match self.unless_blocked(&caller, finished).await {
            Ok(()) => self.after_change(&caller, upstream),
            Err(error) => self.problem(NOT_CONNECTED, &error),
        }
    }

    /// An authorization server fetches this with no credential. Any name has one, so that none is given away.
    pub(super) fn metadata_document(&self, upstream: &str) -> Response {
        Response::json(
            StatusCode::OK,
            &self.edge.gateway.accounts.metadata_document(upstream),
        )
    }

    pub(super) fn actor<'c>(&self, caller: &'c Caller) -> Actor<'c> {
        Actor {
            caller,
            ip: Some(self.ip),
        }
    }

    /// A block that came while an account was being stored has not ended that account.
    pub(super) async fn unless_blocked(
        &mut self,
        caller: &Caller,
        stored: Result<(), OAuthError>,
    ) -> Result<(), OAuthError> {
        let gateway = &self.edge.gateway;
        if gateway.blocks.is_blocked(caller) {
            gateway
                .accounts
                .disconnect(caller, None, self.actor(caller))
                .await?;
            return Err(ErrorCode::AccessDenied.saying("an administrator has blocked you"));
        }
        stored
    }

    pub(super) fn no_such_upstream(&self) -> Response {
        let message = "There is no such server, or it needs no account, or you may not use it.";
        self.setback(StatusCode::NOT_FOUND, NOT_CONNECTED, message)
    }

    fn somebody_elses(&self, caller: &Caller, upstream: &str, link: Link) -> Response {
        let notice = html! {
            p.notice.bad role="alert" {
                span {
                    "This link was made for somebody other than " (foreign(&Person::of(caller).to_string()))
                    ", who is signed in here. Nothing was connected. If it was sent to you, don't use it: ask your own client for a link."
                }
            }
        };
        let is_for_provider = self
            .server
            .is_some_and(|it| link.is_for_issuer(it.provider_issuer()));
        if !is_for_provider && !link.is_for_issuer(Caller::ANONYMOUS_ISSUER) {
            let next = Next::Connect(upstream.to_owned(), link);
            return self.key_page(StatusCode::FORBIDDEN, Some(&next), &notice);
        }
        let content = html! {
            h1 { "This link is not yours" }
            (notice)
            p { "If the link is yours, sign out and open it again. " a href=(self.site().url(PAGE)) { "Your account" } " connects too." }
            (self.sign_out_form())
        };
        self.site()
            .dialog(StatusCode::FORBIDDEN, NOT_CONNECTED, &content)
    }
}
