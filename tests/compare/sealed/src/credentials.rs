//! TLS 1.3 with AES-128-GCM, and a certificate made for the run.

use anyhow::Result;
use rustls::crypto::{aws_lc_rs, ring};
use rustls::version::TLS13;
use rustls::{CipherSuite, ClientConfig, RootCertStore, ServerConfig};
use std::sync::Arc;

pub const SERVER_NAME: &str = "localhost";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Library {
    AwsLc,
    Ring,
}

pub struct Credentials {
    pub client: Arc<ClientConfig>,
    pub server: Arc<ServerConfig>,
}

impl Credentials {
    pub fn new(library: Library) -> Result<Credentials> {
        let mut provider = match library {
            Library::AwsLc => aws_lc_rs::default_provider(),
            #[allow(deprecated, reason = "it lacks only post-quantum handshakes")]
            Library::Ring => ring::default_provider(),
        };
        // The default, AES-256, has four more rounds.
        provider.cipher_suites.retain(|it| it.suite() == CipherSuite::TLS13_AES_128_GCM_SHA256);
        let provider = Arc::new(provider);
        let made = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()])?;
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.der().clone())?;
        let client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())?;
        Ok(Credentials { client: client.into(), server: server.into() })
    }
}
