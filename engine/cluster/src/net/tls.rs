//! Mutual TLS. All members of a cluster show one certificate, and trust only its issuer.

use std::fs;
use std::fs::{DirBuilder, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use pelton_base::{Error, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair,
};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

/// The name in the certificate, in place of those of hosts, which come and go.
const NAME: &str = "pelton-cluster";
const FILES: [&str; 3] = ["ca.pem", "cert.pem", "key.pem"];

/// Who may use a daemon's port.
#[derive(Clone, Debug, Default)]
pub struct Security {
    /// A folder from [`make_certificates`].
    pub tls: Option<PathBuf>,
    /// Without TLS, listen on other addresses than loopback, and serve other users.
    pub insecure: bool,
    /// Whether a worker runs programs, commands and kernels for anyone who can reach its scheduler.
    pub allow_user_code: bool,
}

pub(super) struct Keys {
    issuer: Certificate,
    identity: Identity,
}

impl Keys {
    pub fn read(folder: &Path) -> Result<Self> {
        let [issuer, certificate, key] = FILES.map(|name| {
            let path = folder.join(name);
            fs::read(&path).map_err(|cause| Error::unreadable(path.display(), cause))
        });
        let issuer = Certificate::from_pem(issuer?);
        Ok(Self { issuer, identity: Identity::from_pem(certificate?, key?) })
    }

    pub fn for_client(&self) -> ClientTlsConfig {
        let config = ClientTlsConfig::new().domain_name(NAME);
        config.ca_certificate(self.issuer.clone()).identity(self.identity.clone())
    }

    pub fn for_server(&self) -> ServerTlsConfig {
        ServerTlsConfig::new().client_ca_root(self.issuer.clone()).identity(self.identity.clone())
    }
}

/// Writes a new cluster's certificates into a folder that has none. The issuer's key is not kept.
pub fn make_certificates(folder: &Path) -> Result<()> {
    let failed = |cause: &dyn ToString| {
        let (folder, cause) = (folder.display(), cause.to_string());
        Error::input(format!("cannot write certificates to '{folder}': {cause}"))
    };
    if let Some(name) = FILES.iter().find(|name| folder.join(name).exists()) {
        return Err(failed(&format!("it already has a {name}")));
    }
    let contents = issue().map_err(|cause| failed(&cause))?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(|cause| failed(&cause))?;
    for (name, content) in FILES.iter().zip(contents) {
        let file =
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(folder.join(name));
        file.and_then(|mut file| file.write_all(content.as_bytes()))
            .map_err(|cause| failed(&cause))?;
    }
    Ok(())
}

fn issue() -> Result<[String; 3], rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, format!("{NAME} issuer"));
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let issuer = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut member = CertificateParams::new([NAME.to_owned()])?;
    member.distinguished_name.push(DnType::CommonName, NAME);
    member.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    let key = KeyPair::generate()?;
    Ok([issuer.pem(), member.signed_by(&key, &issuer)?.pem(), key.serialize_pem()])
}
