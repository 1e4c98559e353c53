//! Clearing the parts that killed writers left on S3, which are billed but never listed as objects.

use std::time::Duration;

use http::{Method, Request};
use object_store::aws::AmazonS3;
use object_store::client::{HttpClient, HttpRequestBody};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::signer::{SignedUrlOptions, Signer};
use serde::Deserialize;

use crate::store::key::stem;
use crate::store::remote::Failure;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Page {
    upload: Vec<Unfinished>,
    is_truncated: bool,
    next_key_marker: String,
    next_upload_id_marker: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Unfinished {
    key: String,
    upload_id: String,
}

pub(super) struct Uploads {
    pub(super) bucket: AmazonS3,
    pub(super) client: HttpClient,
    /// MinIO lists the uploads of one key, or of the whole bucket, but not of a prefix.
    pub(super) lists_by_prefix: bool,
}

impl Uploads {
    /// Abandons the uploads under `folder`, as far as the caller's role may list them.
    pub(super) async fn abort_under(self, folder: Path) -> Result<(), Failure> {
        let stem = stem(folder.as_ref());
        let mut after = None;
        while let Some(page) = self.page(&stem, after.clone()).await {
            for upload in page.upload.iter().filter(|upload| upload.key.starts_with(&stem)) {
                let Ok(path) = Path::parse(&upload.key) else { continue };
                match self.bucket.abort_multipart(&path, &upload.upload_id).await {
                    Ok(()) | Err(object_store::Error::NotFound { .. }) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            let next = Some((page.next_key_marker, page.next_upload_id_marker));
            if !page.is_truncated || next == after {
                break;
            }
            after = next;
        }
        Ok(())
    }

    /// object_store has no call for this listing, but it can sign one. Many roles and servers don't allow it,
    /// and no data is at stake, so a failure is no error.
    async fn page(&self, stem: &str, after: Option<(String, String)>) -> Option<Page> {
        let mut query = SignedUrlOptions::new().with_query([("uploads", "")]);
        if self.lists_by_prefix {
            query = query.with_query([("prefix", stem)]);
        }
        if let Some((key, upload)) = after {
            query = query.with_query([("key-marker", key), ("upload-id-marker", upload)]);
        }
        let (root, life) = (Path::default(), Duration::from_secs(900));
        let url = self.bucket.signed_url_opts(Method::GET, &root, life, &query).await.ok()?;
        let request = Request::get(url.as_str()).body(HttpRequestBody::empty()).ok()?;
        let body = self.client.execute(request).await.ok()?.into_body().bytes().await.ok()?;
        quick_xml::de::from_reader(&*body).ok()
    }
}
