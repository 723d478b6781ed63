//! `aes_encrypt` and `aes_decrypt`. A message starts with its initialization vector, if its mode has one.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::consts::{U12, U16};
use aes::cipher::{
    BlockCipher, BlockDecrypt, BlockDecryptMut, BlockEncrypt, BlockEncryptMut, KeyInit, KeyIvInit,
};
use aes::{Aes128, Aes192, Aes256};
use aes_gcm::AesGcm;
use aes_gcm::aead::{Aead, Payload};
use arrow::array::BinaryArray;
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use super::plain::{by_rows, unless_lenient};
use crate::intrinsic::Intrinsic;

/// Takes a message, a key, a mode, a padding, a vector and further data to authenticate. With no
/// vector it draws one.
pub(super) static ENCRYPT: Intrinsic = Intrinsic::new("spark_aes_encrypt", |all, _| {
    by_rows::<BinaryArray, _>(all, |row| {
        let call = Call {
            message: row.bytes(0)?,
            key: row.bytes(1)?,
            vector: Some(row.bytes(4)?),
            extra: row.bytes(5)?,
        };
        Some(call.run(row.text(2)?, row.text(3)?))
    })
});

/// The same without a vector, and then whether a failure is a null.
pub(super) static DECRYPT: Intrinsic = Intrinsic::new("spark_aes_decrypt", |all, _| {
    by_rows::<BinaryArray, _>(all, |row| {
        let call =
            Call { message: row.bytes(0)?, key: row.bytes(1)?, vector: None, extra: row.bytes(4)? };
        unless_lenient(call.run(row.text(2)?, row.text(3)?), row.flag(5)?)
    })
})
.making_nulls();

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Ecb = 0,
    Gcm = 12,
    Cbc = 16,
}

struct Call<'a> {
    message: &'a [u8],
    key: &'a [u8],
    /// Only to encrypt.
    vector: Option<&'a [u8]>,
    extra: &'a [u8],
}

impl Call<'_> {
    fn run(&self, mode: &str, padding: &str) -> Result<Vec<u8>> {
        let own = match (mode.to_uppercase().as_str(), padding.to_uppercase().as_str()) {
            ("ECB", "PKCS" | "DEFAULT") => Mode::Ecb,
            ("CBC", "PKCS" | "DEFAULT") => Mode::Cbc,
            ("GCM", "NONE" | "DEFAULT") => Mode::Gcm,
            _ => return exec_err!("AES has no mode {mode} with the padding {padding}"),
        };
        if own != Mode::Gcm && !self.extra.is_empty() {
            return exec_err!("only the mode GCM authenticates further data");
        } else if self.vector.is_some_and(|given| ![0, own as usize].contains(&given.len())) {
            return exec_err!(
                "the mode {mode} takes an initialization vector of {} bytes",
                own as usize
            );
        }
        let result = match self.key.len() {
            16 => self.with::<Aes128>(own),
            24 => self.with::<Aes192>(own),
            32 => self.with::<Aes256>(own),
            other => return exec_err!("a key of AES has 16, 24 or 32 bytes, and not {other}"),
        };
        result.ok_or_else(|| {
            exec_datafusion_err!("the message cannot be decrypted with this key and mode")
        })
    }

    fn with<C: BlockCipher<BlockSize = U16> + BlockEncrypt + BlockDecrypt + KeyInit>(
        &self,
        mode: Mode,
    ) -> Option<Vec<u8>> {
        let (key, aad, plain) = (self.key, self.extra, C::new_from_slice(self.key).ok()?);
        let Some(given) = self.vector else {
            let (vector, msg) = self.message.split_at_checked(mode as usize)?;
            return match mode {
                Mode::Ecb => plain.decrypt_padded_vec::<Pkcs7>(msg).ok(),
                Mode::Cbc => cbc::Decryptor::<C>::new_from_slices(key, vector)
                    .ok()?
                    .decrypt_padded_vec_mut::<Pkcs7>(msg)
                    .ok(),
                Mode::Gcm => {
                    AesGcm::<C, U12>::from(plain).decrypt(vector.into(), Payload { msg, aad }).ok()
                }
            };
        };
        let (drawn, msg) = (rand::random::<[u8; 16]>(), self.message);
        let vector = if given.is_empty() { &drawn[..mode as usize] } else { given };
        let secret = match mode {
            Mode::Ecb => plain.encrypt_padded_vec::<Pkcs7>(msg),
            Mode::Cbc => cbc::Encryptor::<C>::new_from_slices(key, vector)
                .ok()?
                .encrypt_padded_vec_mut::<Pkcs7>(msg),
            Mode::Gcm => {
                AesGcm::<C, U12>::from(plain).encrypt(vector.into(), Payload { msg, aad }).ok()?
            }
        };
        Some([vector, &secret].concat())
    }
}
