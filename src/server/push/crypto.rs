//! Web Push's encryption (RFC 8291), and how a sender identifies itself (RFC 8292).

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::{
    aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    agreement::{self, ECDH_P256, EphemeralPrivateKey, UnparsedPublicKey},
    error::Unspecified,
    hkdf::{HKDF_SHA256, KeyType, Salt},
    rand::{self, SystemRandom},
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair},
};
use serde_json::json;

use crate::{
    Home,
    model::{Code, Error, Result, Time},
    os::{self, tasks::blocking},
};

/// The size of the one record. No service has to take a larger message.
const RECORD_BYTES: u32 = 4096;
const AUTH_BYTES: usize = 16;
/// Ends the plain text of the last record.
const LAST_RECORD: u8 = 2;

struct Length(usize);

impl KeyType for Length {
    fn len(&self) -> usize {
        self.0
    }
}

fn derive<const N: usize>(
    salt: &[u8],
    secret: &[u8],
    info: &[&[u8]],
) -> Result<[u8; N], Unspecified> {
    let mut key = [0; N];
    Salt::new(HKDF_SHA256, salt).extract(secret).expand(info, Length(N))?.fill(&mut key)?;
    Ok(key)
}

/// The body of a message that only the browser with these keys can read. It fails on a bad key.
pub fn encrypt(public_key: &str, auth: &str, text: &[u8]) -> Result<Vec<u8>, Unspecified> {
    let decode = |key: &str| BASE64.decode(key.trim_end_matches('=')).map_err(|_| Unspecified);
    let (theirs, auth, random) = (decode(public_key)?, decode(auth)?, SystemRandom::new());
    if auth.len() != AUTH_BYTES {
        return Err(Unspecified);
    }
    let private = EphemeralPrivateKey::generate(&ECDH_P256, &random)?;
    let (ours, salt) =
        (private.compute_public_key()?, rand::generate::<[u8; 16]>(&random)?.expose());
    let mix =
        |shared: &[u8]| derive::<32>(&auth, shared, &[b"WebPush: info\0", &theirs, ours.as_ref()]);
    let secret =
        agreement::agree_ephemeral(private, &UnparsedPublicKey::new(&ECDH_P256, &theirs), mix)??;
    let key = derive::<16>(&salt, &secret, &[b"Content-Encoding: aes128gcm\0"])?;
    let nonce =
        Nonce::assume_unique_for_key(derive(&salt, &secret, &[b"Content-Encoding: nonce\0"])?);
    let mut record = [text, &[LAST_RECORD]].concat();
    LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &key)?).seal_in_place_append_tag(
        nonce,
        Aad::empty(),
        &mut record,
    )?;
    Ok([
        &salt[..],
        &RECORD_BYTES.to_be_bytes(),
        &[ours.as_ref().len() as u8],
        ours.as_ref(),
        &record,
    ]
    .concat())
}

/// The home's key. A browser's subscription takes messages only if they are signed with it.
pub struct SenderKey(EcdsaKeyPair);

impl SenderKey {
    pub async fn of(home: &Home) -> Result<Self> {
        let path = home.push_key_file();
        blocking(move || {
            let damaged = || Error::new(Code::Internal, format!("{} is not a key", path.display()));
            let generate = || EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new());
            let text = os::disk::read_or_create(&path, || {
                Ok(BASE64.encode(generate().map_err(|_| damaged())?))
            })?;
            let document = BASE64.decode(text.trim()).map_err(|_| damaged())?;
            EcdsaKeyPair::from_pkcs8(&ES256, &document, &SystemRandom::new())
                .map(Self)
                .map_err(|_| damaged())
        })
        .await
    }

    pub fn public(&self) -> String {
        BASE64.encode(self.0.public_key())
    }

    /// The `Authorization` header for the push service at the origin `audience`.
    pub fn authorization(
        &self,
        audience: &str,
        contact: &str,
        until: Time,
    ) -> Result<String, Unspecified> {
        let claims = json!({"aud": audience, "sub": contact, "exp": until.millis() / 1000});
        let signed = [json!({"typ": "JWT", "alg": "ES256"}), claims]
            .map(|part| BASE64.encode(part.to_string()))
            .join(".");
        let signature = BASE64.encode(self.0.sign(&SystemRandom::new(), signed.as_bytes())?);
        Ok(format!("vapid t={signed}.{signature}, k={}", self.public()))
    }
}
