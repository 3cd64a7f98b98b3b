//! The built web UI, as files to serve.

use std::borrow::Cow;

use rust_embed::Embed;

pub struct Asset {
    pub bytes: Cow<'static, [u8]>,
    pub mime: String,
    /// Quoted, ready for the `ETag` header.
    pub etag: String,
}

#[derive(Embed)]
#[folder = "$OUT_DIR/dist"]
struct Files;

/// The file at `path`, such as `index.html`. Names under `assets/` carry a hash of their content.
pub fn asset(path: &str) -> Option<Asset> {
    let file = Files::get(path.trim_start_matches('/'))?;
    let etag = format!("\"{}\"", data_encoding::HEXLOWER.encode(&file.metadata.sha256_hash()[..16]));
    Some(Asset { mime: file.metadata.mimetype().to_owned(), etag, bytes: file.data })
}

#[cfg(test)]
mod tests {
    use super::asset;

    #[test]
    fn the_page_and_every_file_that_it_names_are_embedded() {
        let page = asset("index.html").unwrap();
        assert_eq!(page.mime, "text/html");
        let html = String::from_utf8(page.bytes.into_owned()).unwrap();
        let named: Vec<_> = html.split('"').filter_map(|value| value.strip_prefix("./")).collect();
        assert!(named.iter().any(|path| path.ends_with(".js")), "{html}");
        for path in named {
            assert_ne!(asset(path).unwrap().etag, page.etag, "{path}");
        }
        assert!(asset("../Cargo.toml").is_none());
    }
}
