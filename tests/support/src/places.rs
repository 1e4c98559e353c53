//! Places to write to in the clouds other than Amazon's.

use crate::{Server, google};

/// An unused prefix in a bucket on loopback.
pub struct CloudPlace {
    /// `gs://BUCKET/PREFIX` or `az://CONTAINER/PREFIX`.
    pub location: String,
    /// The storage options that reach it.
    pub options: Vec<(&'static str, String)>,
    /// Every request passes through this.
    pub server: Server,
}

impl CloudPlace {
    /// On a stand-in for Google Cloud Storage.
    pub fn google() -> Self {
        let server = google::server();
        let options = vec![("endpoint", server.url()), ("bearer_token", "zgrid-test".to_owned())];
        Self { location: "gs://zgrid/place".to_owned(), options, server }
    }

    /// On the Azurite at `ZGRID_TEST_AZURE`. Only tests that `cargo xtask azurite` runs may ask for one.
    pub fn azurite() -> Self {
        let endpoint = std::env::var("ZGRID_TEST_AZURE").expect("run this through `cargo xtask azurite`");
        let server = Server::proxy(&endpoint);
        let options = vec![
            ("endpoint", format!("{}/zgridtest", server.url())),
            ("account_name", "zgridtest".to_owned()),
            ("account_key", "emdyaWQtdGVzdC1zZWNyZXQ=".to_owned()),
        ];
        Self { location: format!("az://zgrid/{:032x}", fastrand::u128(..)), options, server }
    }
}
