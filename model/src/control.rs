//! The control protocol: uncompressed protobuf, one message to a binary WebSocket message.
//!
//! The app sends a ticket down a probe's report connection, and the probe dials [`CALL_PATH`] with it. On that
//! socket the app sends one [`Request`], and the probe sends [`Answer`]s, of which the last is `Done` or `Failed`.
//! A socket for each call gives back-pressure, and keeps a flood of logs from delaying reports.

use prost::Message;

/// Where a probe answers a call, below the app's URL. The ticket is the next segment.
pub const CALL_PATH: &str = "api/v1/ingest/calls";
/// The most that one answer may take. The API server stores no object of half that size.
pub const MAX_ANSWER_BYTES: usize = 4 << 20;
/// The most bytes of a terminal's input or output in one message.
pub const CHUNK_BYTES: usize = 16 << 10;
/// The most old lines that one request for logs may ask for.
pub const MAX_TAIL: u32 = 10_000;
pub const MAX_SEARCH_BYTES: usize = 1024;

/// What a probe's flags allow. The app reads it only to know what to offer: the probe does the refusing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Allowed {
    #[prost(bool, tag = "1")]
    pub logs: bool,
    #[prost(bool, tag = "2")]
    pub exec: bool,
    #[prost(bool, tag = "3")]
    pub lifecycle: bool,
    #[prost(bool, tag = "4")]
    pub yaml: bool,
}

/// The controls that one flag turns on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permit {
    Logs,
    Exec,
    Lifecycle,
    Yaml,
}

impl Allowed {
    /// Fails with the remedy.
    pub fn check(self, permit: Permit) -> Result<(), String> {
        let (allowed, name) = match permit {
            Permit::Logs => (self.logs, "logs"),
            Permit::Exec => (self.exec, "exec"),
            Permit::Lifecycle => (self.lifecycle, "lifecycle"),
            Permit::Yaml => (self.yaml, "yaml"),
        };
        if allowed { Ok(()) } else { Err(format!("the probe was not started with --allow-{name}")) }
    }
}

/// From the app. `Input` and `Resize` follow a request for a terminal.
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Request {
    #[prost(message, tag = "1")]
    Logs(Logs),
    #[prost(message, tag = "2")]
    Terminal(Terminal),
    #[prost(message, tag = "3")]
    Container(ContainerChange),
    #[prost(message, tag = "4")]
    Delete(Object),
    #[prost(message, tag = "5")]
    Scale(Scale),
    #[prost(message, tag = "6")]
    Restart(Object),
    #[prost(message, tag = "7")]
    Yaml(Object),
    #[prost(bytes, tag = "8")]
    Input(Vec<u8>),
    #[prost(message, tag = "9")]
    Resize(Size),
}

impl Request {
    pub fn permit(&self) -> Permit {
        match self {
            Self::Logs(_) => Permit::Logs,
            Self::Terminal(_) | Self::Input(_) | Self::Resize(_) => Permit::Exec,
            Self::Container(_) | Self::Delete(_) | Self::Scale(_) | Self::Restart(_) => Permit::Lifecycle,
            Self::Yaml(_) => Permit::Yaml,
        }
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Logs {
    /// The runtime's IDs. Their lines are merged by time.
    #[prost(string, repeated, tag = "1")]
    pub containers: Vec<String>,
    /// How many of the newest matching lines to begin with.
    #[prost(uint32, tag = "2")]
    pub tail: u32,
    #[prost(bool, tag = "3")]
    pub follow: bool,
    /// Keeps the lines that hold this text, in any case.
    #[prost(string, tag = "4")]
    pub search: String,
    /// Keeps the lines from before the container last started. Docker holds all of its runs in one log.
    #[prost(bool, tag = "5")]
    pub before_start: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Terminal {
    #[prost(string, tag = "1")]
    pub container: String,
    /// Empty for the best shell that the container has.
    #[prost(string, repeated, tag = "2")]
    pub command: Vec<String>,
    #[prost(message, required, tag = "3")]
    pub size: Size,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Size {
    #[prost(uint32, tag = "1")]
    pub columns: u32,
    #[prost(uint32, tag = "2")]
    pub rows: u32,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct ContainerChange {
    #[prost(string, tag = "1")]
    pub container: String,
    #[prost(enumeration = "Verb", tag = "2")]
    pub verb: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Verb {
    /// What a verb that is newer than the probe reads as.
    Unknown = 0,
    Start = 1,
    Stop = 2,
    Restart = 3,
    Pause = 4,
    Unpause = 5,
}

/// A Kubernetes object. Another that has since taken its name is left alone.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Object {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub namespace: String,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub uid: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Scale {
    #[prost(message, required, tag = "1")]
    pub object: Object,
    #[prost(uint32, tag = "2")]
    pub replicas: u32,
}

/// From the probe.
#[derive(Clone, PartialEq, prost::Oneof)]
pub enum Answer {
    /// The logs or the terminal are open.
    #[prost(message, tag = "1")]
    Opened(()),
    #[prost(message, tag = "2")]
    Lines(Lines),
    #[prost(bytes, tag = "3")]
    Output(Vec<u8>),
    #[prost(message, tag = "4")]
    Done(Done),
    #[prost(message, tag = "5")]
    Failed(Failure),
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Lines {
    #[prost(message, repeated, tag = "1")]
    pub lines: Vec<LogLine>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct LogLine {
    /// The container's name.
    #[prost(string, tag = "1")]
    pub container: String,
    /// Unix nanoseconds, as the runtime stamped it; 0 if it did not.
    #[prost(int64, tag = "2")]
    pub at_ns: i64,
    #[prost(enumeration = "Stream", tag = "3")]
    pub stream: i32,
    #[prost(string, tag = "4")]
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Stream {
    Stdout = 0,
    Stderr = 1,
    /// The probe's own words about the log.
    Note = 2,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Done {
    /// What happened, or the YAML that was asked for.
    #[prost(string, tag = "1")]
    pub text: String,
    #[prost(sint32, optional, tag = "2")]
    pub exit_code: Option<i32>,
}

impl Done {
    pub fn saying(text: impl Into<String>) -> Self {
        Self { text: text.into(), exit_code: None }
    }
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Failure {
    #[prost(enumeration = "Cause", tag = "1")]
    pub cause: i32,
    #[prost(string, tag = "2")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Cause {
    /// The runtime or the API server failed.
    Upstream = 0,
    Forbidden = 1,
    Gone = 2,
    /// The thing is not of a kind, or in a state, that allows it.
    Conflict = 3,
    /// The probe is silent, stopping or at its limit.
    Unavailable = 4,
}

impl Cause {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { cause: self.into(), message: message.into() }
    }
}

#[derive(Clone, PartialEq, prost::Message)]
struct RequestEnvelope {
    #[prost(oneof = "Request", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9")]
    content: Option<Request>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct AnswerEnvelope {
    #[prost(oneof = "Answer", tags = "1, 2, 3, 4, 5")]
    content: Option<Answer>,
}

impl Request {
    pub fn into_bytes(self) -> Vec<u8> {
        RequestEnvelope { content: Some(self) }.encode_to_vec()
    }

    /// `None` for a message that is malformed, or newer than the reader.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        RequestEnvelope::decode(bytes).ok()?.content
    }
}

impl Answer {
    pub fn into_bytes(self) -> Vec<u8> {
        AnswerEnvelope { content: Some(self) }.encode_to_vec()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        AnswerEnvelope::decode(bytes).ok()?.content
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_and_last_kinds_of_message_survive_the_wire() {
        for request in [Request::Logs(Logs::default()), Request::Resize(Size { columns: 80, rows: 24 })] {
            assert_eq!(Request::from_bytes(&request.clone().into_bytes()), Some(request));
        }
        for answer in [Answer::Opened(()), Answer::Failed(Cause::Gone.because("gone"))] {
            assert_eq!(Answer::from_bytes(&answer.clone().into_bytes()), Some(answer));
        }
        assert_eq!(Answer::from_bytes(&[0xff; 9]), None);
    }
}
