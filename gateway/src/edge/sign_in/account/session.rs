//! Who a browser is signed in as. Its one cookie is a session of `auth.sign_in`, or else names an entry in the
//! store: for a key's holder, and for a person who has just signed a client in.

use std::time::Duration;

use http::{HeaderValue, StatusCode};
use maud::{Markup, html};
use toolward_protocol::Refusal;

use super::{KEY, Next, SESSION, Visit};
use crate::auth::server::{ErrorCode, OAuthError, OwnClient};
use crate::auth::{Failure, Remembered, SignIn};
use crate::store::{Change, Expect, Millis, Space, StoreError, StoredValue, random_id};
use crate::web::{Form, Response};

const STORED: &str = "s.";
const PURPOSE: &str = "stored session v1";
const KEY_SESSION_LASTS: Duration = Duration::from_secs(3600);

/// Why a browser can't have its account.
pub(super) enum Barred {
    SignedOut,
    Blocked,
    /// The store or the provider is down. Holds the cause, for the log.
    Unchecked(String),
}

impl Visit<'_> {
    pub(super) async fn session(&mut self) -> Result<SignIn, Barred> {
        let cookie = self.cookie(SESSION).ok_or(Barred::SignedOut)?;
        let session = match (self.stored_key(&cookie), self.server) {
            (Some(key), _) => self.stored_session(&key).await,
            (None, Some(server)) => server.session(OwnClient::Account, &cookie, self.ip).await,
            (None, None) => return Err(Barred::SignedOut),
        };
        session.map_err(|failure| match failure {
            Failure::Unavailable(cause) => Barred::Unchecked(cause),
            _ => Barred::SignedOut,
        })
    }

    /// The session's person, unless they are blocked.
    pub(super) async fn visitor(&mut self) -> Result<SignIn, Barred> {
        let sign_in = self.session().await?;
        match self.edge.gateway.blocks.check(&sign_in.caller).await {
            Ok(()) => Ok(sign_in),
            Err(Refusal::Blocked) => Err(Barred::Blocked),
            Err(other) => Err(Barred::Unchecked(other.cause().unwrap_or_default().into())),
        }
    }

    /// Gives the `Set-Cookie` value.
    pub(super) async fn store_session(
        &mut self,
        remembered: &Remembered,
        lasts: Duration,
    ) -> Result<Option<HeaderValue>, StoreError> {
        let (gateway, expires) = (&self.edge.gateway, Millis::after(lasts));
        let cookie = format!("{STORED}{}", random_id());
        let key = self.stored_key(&cookie).unwrap_or_default();
        let entry = StoredValue {
            owner: "browsers".to_owned(),
            value: gateway
                .keyring
                .seal(PURPOSE, &key, &serde_json::to_vec(remembered)?, expires),
            expires,
        };
        gateway
            .store
            .commit(vec![Change::put(
                Space::SignIns,
                key,
                Expect::Absent,
                entry,
            )])
            .await?;
        Ok(self.cookies().set(SESSION, &cookie, lasts))
    }

    pub(super) async fn end_session(&mut self) -> Result<(), StoreError> {
        let cookie = self.cookie(SESSION).unwrap_or_default();
        match (self.stored_key(&cookie), self.server) {
            (Some(key), _) => {
                let deletion = vec![Change::delete(Space::SignIns, key)];
                self.edge.gateway.store.commit(deletion).await.map(drop)
            }
            (None, Some(server)) => server.sign_out(&cookie, self.ip).await,
            (None, None) => Ok(()),
        }
    }

    /// `notice` says why the form is shown.
    pub(super) fn key_page(
        &self,
        status: StatusCode,
        next: Option<&Next>,
        notice: &Markup,
    ) -> Response {
        let is_to_confirm = matches!(next, Some(Next::Confirm(_)));
        let content = html! {
            h1 { "Sign in with your key" }
            (notice)
            form.stack method="post" action=(self.site().url(KEY)) {
                input type="hidden" name="next" value=[next.map(Next::encoded)];
                label {
                    @if is_to_confirm { "Your key for confirming calls" }
                    @else { "The key or token that your MCP client sends to this gateway" }
                    input type="password" name="key" required autocomplete="off" autofocus;
                }
                div { button.primary type="submit" { "Sign in" } }
            }
            @if !is_to_confirm {
                p { small { "Use only your own. Whatever you connect next can be used by whoever has this key." } }
            }
        };
        self.site().dialog(status, "Sign in", &content)
    }

    pub(super) async fn take_key(&mut self) -> Response {
        let form = match self.own_form().await {
            Ok(form) => form,
            Err(error) => return self.problem("You are not signed in", &error),
        };
        let next = form.get("next").and_then(Next::parse);
        match self.check_key(&form).await {
            Ok((sign_in, remembered)) => self.enter_as(&sign_in, &remembered, next.as_ref()).await,
            Err(error) => {
                let notice = html! { p.notice.bad role="alert" { "The sign-in failed: " (error.description) "." } };
                self.key_page(error.code.status(), next.as_ref(), &notice)
            }
        }
    }

    /// `None` without `auth.anonymous`, which is allowed only on loopback.
    pub(super) async fn enter_anonymously(&mut self, next: Option<&Next>) -> Option<Response> {
        let sign_in = self
            .snapshot
            .auth
            .recall(Remembered::Anonymous)
            .await
            .ok()?;
        Some(self.enter_as(&sign_in, &Remembered::Anonymous, next).await)
    }

    async fn enter_as(
        &mut self,
        sign_in: &SignIn,
        remembered: &Remembered,
        next: Option<&Next>,
    ) -> Response {
        let stored = async {
            self.edge
                .gateway
                .accounts
                .admit_change(&sign_in.caller)
                .await?;
            Ok::<_, OAuthError>(self.store_session(remembered, KEY_SESSION_LASTS).await?)
        };
        match stored.await {
            Ok(cookie) => self.go_on(next).with_cookies(cookie),
            Err(error) => self.problem("You are not signed in", &error),
        }
    }

    async fn check_key(&mut self, form: &Form) -> Result<(SignIn, Remembered), OAuthError> {
        let (gateway, key) = (
            &self.edge.gateway,
            form.get("key").unwrap_or_default().trim(),
        );
        let failure = match self.snapshot.auth.remember(key).await {
            Ok(signed_in) => return Ok(signed_in),
            Err(failure) => failure,
        };
        let detail = format!("a sign-in at /account failed: {failure}");
        gateway
            .audit
            .failed_sign_in(self.ip, &detail, || false)
            .await;
        Err(match failure {
            Failure::Unavailable(_) => {
                ErrorCode::TemporarilyUnavailable.saying("the token can't be checked at the moment")
            }
            _ => match gateway.sign_ins.failed(self.ip) {
                Refusal::TooManySignIns { .. } => ErrorCode::TooManyRequests
                    .saying("too many wrong keys have come from your address"),
                _ => ErrorCode::AccessDenied.saying("the gateway doesn't accept this key"),
            },
        })
    }

    async fn stored_session(&mut self, key: &str) -> Result<SignIn, Failure> {
        let gateway = &self.edge.gateway;
        let entry = gateway.store.get(Space::SignIns, key).await;
        let entry = entry.map_err(|error| Failure::Unavailable(error.to_string()))?;
        let json = entry.and_then(|entry| gateway.keyring.open(PURPOSE, key, &entry.value));
        let remembered = json.and_then(|json| serde_json::from_slice(&json).ok());
        self.snapshot
            .auth
            .recall(remembered.ok_or(Failure::Expired)?)
            .await
    }

    fn stored_key(&self, cookie: &str) -> Option<String> {
        Some(
            self.edge
                .gateway
                .keyring
                .digest("stored session", &[cookie.strip_prefix(STORED)?]),
        )
    }
}
