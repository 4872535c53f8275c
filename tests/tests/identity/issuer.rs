//! A scripted authorization server, for the tokens and the faults that a real one won't produce.

use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use toolward_tests::http::{Exchange, Server};
use toolward_tests::{Gateway, Setup, Upstream, Value, json};

use crate::orders;

pub const PUBLIC_URL: &str = "https://mcp.example.com";
pub const RESOURCE: &str = "https://mcp.example.com/mcp";
pub const CLIENT_SECRET: &str = "the-secret-of-the-gateway";

pub struct Issuer {
    pub server: Server,
    pub key: Key,
    state: Arc<Mutex<State>>,
}

pub struct State {
    /// The one path at which it describes itself.
    pub discovery: &'static str,
    /// Members that replace those of that description.
    pub metadata: Value,
    pub keys: Vec<Value>,
    /// What introspection says of each active token.
    pub opaque: HashMap<String, Value>,
    /// Replaces the token endpoint's answer.
    pub token_reply: Option<(u16, Value)>,
    /// If set, it takes the client's secret only in the form, and gives this answer otherwise.
    pub wants_secret_in_form: Option<(u16, Value)>,
    asked: Vec<(String, Form)>,
}

pub type Form = HashMap<String, String>;

impl Issuer {
    pub fn start() -> Self {
        let key = Key::ed25519("first");
        let state = Arc::new(Mutex::new(State {
            discovery: "/realm/.well-known/openid-configuration",
            metadata: json!({}),
            keys: vec![key.jwk.clone()],
            opaque: HashMap::new(),
            token_reply: None,
            wants_secret_in_form: None,
            asked: Vec::new(),
        }));
        let shared = state.clone();
        let server = Server::http(move |exchange| {
            let (status, body) = shared.lock().unwrap().answer(exchange);
            exchange.respond_json(status, &body);
        });
        Self { server, key, state }
    }

    pub fn url(&self) -> String {
        self.server.url("/realm")
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The form of each request to `path` so far.
    pub fn asked(&self, path: &str) -> Vec<Form> {
        let state = self.state();
        let matching = state.asked.iter().filter(|(asked, _)| asked == path);
        matching.map(|(_, form)| form.clone()).collect()
    }

    /// A gateway in the making that trusts this issuer, with `settings` added to its entry.
    pub fn trusted(&self, settings: Value) -> (Setup, Upstream) {
        let (setup, upstream) = orders();
        let entry = merged(json!({ "issuer": self.url() }), settings);
        (
            setup
                .set("public_url", PUBLIC_URL)
                .set("auth.oauth", json!([entry])),
            upstream,
        )
    }

    pub fn gateway(&self, settings: Value) -> (Gateway, Upstream) {
        let (setup, upstream) = self.trusted(settings);
        (setup.start(), upstream)
    }

    /// An upstream's `oauth` setting.
    pub fn grant(&self, grant: &str) -> Value {
        json!({
            "grant": grant, "token_url": self.server.url("/token"), "scopes": ["orders"],
            "client_id": "toolward", "client_secret": CLIENT_SECRET,
        })
    }

    /// Good claims for `sam`, but for `changes`, in which null removes a claim.
    pub fn claims(&self, changes: Value) -> Value {
        merged(
            json!({ "iss": self.url(), "sub": "sam", "aud": RESOURCE, "exp": now() + 600 }),
            changes,
        )
    }

    pub fn token(&self, changes: Value) -> String {
        self.key.sign(&self.claims(changes))
    }
}

impl State {
    fn answer(&mut self, exchange: &Exchange) -> (u16, Value) {
        let form: Form = url::form_urlencoded::parse(&exchange.body)
            .into_owned()
            .collect();
        self.asked.push((exchange.path.clone(), form.clone()));
        let at = |path: &str| format!("http://{}{path}", exchange.headers.get("Host").unwrap());
        let basic = base64::prelude::BASE64_STANDARD.encode(format!("toolward:{CLIENT_SECRET}"));
        let field = |name: &str| form.get(name).map(String::as_str);
        let presented = (
            exchange.headers.get("Authorization"),
            field("client_id"),
            field("client_secret"),
        );
        let signed_in = match self.wants_secret_in_form {
            Some(_) => presented == (None, Some("toolward"), Some(CLIENT_SECRET)),
            None => presented == (Some(&format!("Basic {basic}")), None, None),
        };
        match exchange.path.as_str() {
            path if path == self.discovery => {
                let usual = json!({ "issuer": at("/realm"), "jwks_uri": at("/keys"), "introspection_endpoint": at("/introspect") });
                (200, merged(usual, self.metadata.clone()))
            }
            "/keys" => (200, json!({ "keys": self.keys })),
            "/introspect" | "/token" if !signed_in => (self.wants_secret_in_form.clone())
                .unwrap_or((401, json!({ "error": "invalid_client" }))),
            "/introspect" => match self.opaque.get(&form["token"]) {
                Some(claims) if claims["error"].is_string() => (200, claims.clone()),
                Some(claims) => (200, merged(json!({ "active": true }), claims.clone())),
                None => (200, json!({ "active": false })),
            },
            "/token" => self.token_reply.clone().unwrap_or_else(|| {
                let subject = form
                    .get("subject_token")
                    .map(|token| claims_of(token)["sub"].take());
                let subject = subject
                    .as_ref()
                    .and_then(Value::as_str)
                    .unwrap_or("toolward");
                let token = format!("issued-{}-for-{subject}", self.asked.len());
                (
                    200,
                    json!({ "access_token": token, "token_type": "Bearer", "expires_in": 600 }),
                )
            }),
            _ => (404, json!({})),
        }
    }
}

pub struct Key {
    pub jwk: Value,
    pub header: Value,
    signature: Box<Sign>,
}

type Sign = dyn Fn(&[u8]) -> Vec<u8> + Send + Sync;

impl Key {
    pub fn ed25519(kid: &str) -> Self {
        let document = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).unwrap();
        let pair = Ed25519KeyPair::from_pkcs8(document.as_ref()).unwrap();
        let jwk = json!({ "kty": "OKP", "crv": "Ed25519", "x": encode(pair.public_key()) });
        Self::new("EdDSA", kid, jwk, move |text| {
            pair.sign(text).as_ref().to_vec()
        })
    }

    pub fn p256(kid: &str) -> Self {
        let (algorithm, random) = (
            &signature::ECDSA_P256_SHA256_FIXED_SIGNING,
            SystemRandom::new(),
        );
        let document = EcdsaKeyPair::generate_pkcs8(algorithm, &random).unwrap();
        let pair = EcdsaKeyPair::from_pkcs8(algorithm, document.as_ref(), &random).unwrap();
        let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
        let jwk = json!({ "kty": "EC", "crv": "P-256", "x": encode(x), "y": encode(y) });
        Self::new("ES256", kid, jwk, move |text| {
            pair.sign(&random, text).unwrap().as_ref().to_vec()
        })
    }

    pub fn rsa(alg: &str, kid: &str) -> Self {
        let generate = ["genpkey", "-quiet", "-algorithm", "RSA", "-outform", "DER"];
        let der = Command::new("openssl")
            .args(generate)
            .output()
            .unwrap()
            .stdout;
        // OpenSSL's versions differ in the form that they write.
        let pair = RsaKeyPair::from_der(&der)
            .or_else(|_| RsaKeyPair::from_pkcs8(&der))
            .unwrap();
        let public = signature::RsaPublicKeyComponents::<Vec<u8>>::from(pair.public());
        let padding: &dyn signature::RsaEncoding = match alg {
            "PS256" => &signature::RSA_PSS_SHA256,
            _ => &signature::RSA_PKCS1_SHA256,
        };
        let jwk = json!({ "kty": "RSA", "n": encode(public.n), "e": encode(public.e) });
        Self::new(alg, kid, jwk, move |text| {
            let mut signed = vec![0; pair.public().modulus_len()];
            pair.sign(padding, &SystemRandom::new(), text, &mut signed)
                .unwrap();
            signed
        })
    }

    pub fn hmac(kid: &str, secret: &[u8]) -> Self {
        let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, secret);
        let jwk = json!({ "kty": "oct", "k": encode(secret) });
        Self::new("HS256", kid, jwk, move |text| {
            ring::hmac::sign(&key, text).as_ref().to_vec()
        })
    }

    pub fn none(kid: &str) -> Self {
        Self::new("none", kid, json!({}), |_| Vec::new())
    }

    fn new(
        alg: &str,
        kid: &str,
        jwk: Value,
        signature: impl Fn(&[u8]) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        Self {
            jwk: merged(jwk, json!({ "kid": kid })),
            header: json!({ "alg": alg, "kid": kid }),
            signature: Box::new(signature),
        }
    }

    pub fn sign(&self, claims: &Value) -> String {
        let text = format!(
            "{}.{}",
            encode(self.header.to_string()),
            encode(claims.to_string())
        );
        format!("{text}.{}", encode((self.signature)(text.as_bytes())))
    }
}

pub fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

pub fn claims_of(token: &str) -> Value {
    serde_json::from_slice(&decode(token.split('.').nth(1).unwrap())).unwrap()
}

pub fn decode(text: &str) -> Vec<u8> {
    BASE64_URL_SAFE_NO_PAD.decode(text).unwrap()
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn merged(mut base: Value, changes: Value) -> Value {
    let members = base.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    base
}
