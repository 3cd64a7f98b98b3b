//! Reads the app's server-sent events, each of which is one line of data.

use reqwest::Response;

pub struct Events {
    response: Response,
    unread: Vec<u8>,
    /// No line ends in `unread` before this.
    searched: usize,
}

impl Events {
    pub fn new(response: Response) -> Self {
        Self { response, unread: Vec::new(), searched: 0 }
    }

    pub async fn next(&mut self) -> reqwest::Result<Option<Vec<u8>>> {
        loop {
            if let Some(offset) = self.unread[self.searched..].iter().position(|&byte| byte == b'\n') {
                let line: Vec<_> = self.unread.drain(..=std::mem::take(&mut self.searched) + offset).collect();
                if let Some(data) = line.strip_prefix(b"data:") {
                    return Ok(Some(data.to_vec()));
                }
            } else {
                self.searched = self.unread.len();
                let Some(chunk) = self.response.chunk().await? else { return Ok(None) };
                self.unread.extend(chunk);
            }
        }
    }
}
