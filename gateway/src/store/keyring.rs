//! All that is made from the gateway's own secret. Each purpose gets a key of its own.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::hmac;

use super::Millis;

const SALT: usize = 16;

#[derive(Clone)]
pub(crate) struct Keyring {
    root: hmac::Key,
    /// A BLAKE3 key, since whole arguments are digested and SHA-256 would be most of a large call's
    /// cost.
    digests: [u8; 32],
}

impl Keyring {
    pub(crate) fn new(secret: &[u8]) -> Self {
        Self {
            root: hmac::Key::new(hmac::HMAC_SHA256, secret),
            digests: blake3::derive_key("toolward digests v1", secret),
        }
    }

    /// Encrypts `bytes` into URL-safe text that opens only for this purpose and owner, until `expires`.
    pub(crate) fn seal(
        &self,
        purpose: &str,
        owner: &str,
        bytes: &[u8],
        expires: impl Into<Millis>,
    ) -> String {
        let salt = rand::random::<[u8; SALT]>();
        // One buffer, since an idempotent result may be large.
        let tag = [0; aead::MAX_TAG_LEN];
        let mut sealed = [&salt[..], &expires.into().0.to_be_bytes(), bytes, &tag].concat();
        let end = sealed.len() - tag.len();
        let (key, nonce) = self.cipher(purpose, &salt);
        #[expect(clippy::expect_used, reason = "fails only past 256 GiB of input")]
        let tag = key
            .seal_in_place_separate_tag(nonce, Aad::from(owner), &mut sealed[SALT..end])
            .expect("input within the cipher's bound");
        sealed[end..].copy_from_slice(tag.as_ref());
        BASE64_URL_SAFE_NO_PAD.encode(sealed)
    }

    /// What was sealed, unless the text was altered, has expired, or is for another purpose or owner.
    pub(crate) fn open(&self, purpose: &str, owner: &str, sealed: &str) -> Option<Vec<u8>> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let (salt, rest) = bytes.split_first_chunk_mut::<SALT>()?;
        let (key, nonce) = self.cipher(purpose, salt);
        let (expires, plain) = key
            .open_in_place(nonce, Aad::from(owner), rest)
            .ok()?
            .split_first_chunk()?;
        (Millis(i64::from_be_bytes(*expires)) > Millis::now()).then(|| plain.to_vec())
    }

    /// 128 bits in hex that name `parts`, and that nobody without the secret can test a guess against.
    pub(crate) fn digest(&self, purpose: &str, parts: &[&str]) -> String {
        let mut hasher = blake3::Hasher::new_keyed(&self.digests);
        // The lengths keep ("ab", "c") apart from ("a", "bc"). They go last, since BLAKE3 hashes a
        // long text fastest when nothing comes before it.
        let parts = parts.iter().chain([&purpose]);
        for part in parts.clone() {
            hasher.update(part.as_bytes());
        }
        for length in parts.clone().map(|part| part.len()).chain([parts.count()]) {
            hasher.update(&(length as u64).to_be_bytes());
        }
        hasher.finalize().to_hex()[..32].to_owned()
    }

    /// A key for one purpose, the same in every process that has the secret.
    pub(crate) fn derive(&self, purpose: &str) -> [u8; 32] {
        self.mac("key", purpose, [])
    }

    /// Every message has its own key, so the nonce can be fixed and no count of messages wears a
    /// key out.
    fn cipher(&self, purpose: &str, salt: &[u8; SALT]) -> (LessSafeKey, Nonce) {
        let key = self.mac("seal", purpose, [salt.as_slice()]);
        #[expect(clippy::expect_used, reason = "the length is fixed by the type")]
        let key = UnboundKey::new(&aead::CHACHA20_POLY1305, &key).expect("a key of 32 bytes");
        (
            LessSafeKey::new(key),
            Nonce::assume_unique_for_key([0; aead::NONCE_LEN]),
        )
    }

    fn mac<'a>(
        &self,
        usage: &'a str,
        purpose: &'a str,
        parts: impl IntoIterator<Item = &'a [u8]>,
    ) -> [u8; 32] {
        let mut context = hmac::Context::with_key(&self.root);
        for part in [usage.as_bytes(), purpose.as_bytes()]
            .into_iter()
            .chain(parts)
        {
            // The length keeps ("ab", "c") apart from ("a", "bc").
            context.update(&(part.len() as u64).to_be_bytes());
            context.update(part);
        }
        let mut tag = [0; 32];
        tag.copy_from_slice(context.sign().as_ref());
        tag
    }
}

/// 128 bits that nobody can guess, in hex.
pub(crate) fn random_id() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_sealed_text_opens_only_unaltered_in_time_and_for_its_purpose_owner_and_secret() {
        let load = || Keyring::new(b"a secret");
        let keyring = load();
        let sealed = keyring.seal(
            "task",
            "alice",
            b"state",
            Millis::after(Duration::from_secs(600)),
        );

        let restarted = load();
        assert_eq!(restarted.open("task", "alice", &sealed).unwrap(), b"state");
        assert_eq!(keyring.open("cursor", "alice", &sealed), None);
        assert_eq!(keyring.open("task", "bob", &sealed), None);
        assert_eq!(
            Keyring::new(b"another secret").open("task", "alice", &sealed),
            None
        );
        assert_eq!(
            keyring.open(
                "task",
                "alice",
                &keyring.seal("task", "alice", b"", Millis::now())
            ),
            None
        );
        for at in 0..sealed.len() {
            let mut altered = sealed.clone();
            altered.replace_range(
                at..=at,
                if sealed[at..].starts_with('A') {
                    "B"
                } else {
                    "A"
                },
            );
            assert_eq!(keyring.open("task", "alice", &altered), None);
            assert_eq!(keyring.open("task", "alice", &sealed[..at]), None);
        }
    }

    #[test]
    fn moving_a_boundary_between_parts_changes_the_digest() {
        let keyring = Keyring::new(b"a secret");
        assert_ne!(
            keyring.digest("key", &["ab", "c"]),
            keyring.digest("key", &["a", "bc"])
        );
    }
}
