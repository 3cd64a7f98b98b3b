//! The probe protocol: zstd-compressed protobuf frames, one to a binary WebSocket message.
//!
//! A probe sends a snapshot and then deltas, numbered within an epoch. When the app meets a gap or a
//! frame that it cannot read, it sends a [`Reply`], and the probe starts a new epoch with a snapshot.

use std::cell::RefCell;
use std::io;
use std::time::Duration;

use prost::Message;
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode;
use zstd::zstd_safe::{DCtx, get_error_name};

use crate::control::Allowed;
use crate::report::{Record, TrafficUpdate, Usage};

/// Rises only for a change that an older app cannot read.
pub const VERSION: u32 = 1;
/// Where probes connect, below the app's URL.
pub const INGEST_PATH: &str = "api/v1/ingest";
/// The most that a frame may take on the wire.
pub const MAX_FRAME_BYTES: usize = 8 << 20;
/// The most that a frame may take once decompressed.
pub const MAX_DECODED_BYTES: usize = 16 << 20;
/// The most memory that the records of one frame may take.
pub const MAX_FRAME_WEIGHT: usize = 32 << 20;
/// The most that one record may take, decompressed.
pub const MAX_RECORD_BYTES: usize = 1 << 20;
/// The most that one label, name or other text may take.
pub const MAX_TEXT_BYTES: usize = 64 << 10;
pub const LEFT_OUT: &str =
    "a record is left off the map: the limit is 1 MiB for a record, and 64 KiB for a label or other text in it";
/// A probe sends a frame at least this often, with figures or empty.
pub const HEARTBEAT: Duration = Duration::from_secs(3);

/// How often the app asks so many probes for their figures. Those are nearly all that probes send, so each 500 probes
/// add a heartbeat, up to five.
pub fn figures_every(probes: usize) -> Duration {
    HEARTBEAT * probes.div_ceil(500).clamp(1, 5) as u32
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Frame {
    #[prost(uint32, tag = "1")]
    pub version: u32,
    /// Rises with each snapshot.
    #[prost(uint64, tag = "2")]
    pub epoch: u64,
    /// 0 for the first frame of an epoch.
    #[prost(uint64, tag = "3")]
    pub sequence: u64,
    #[prost(int64, tag = "4")]
    pub sent_ms: i64,
    /// On the first frame of an epoch.
    #[prost(message, optional, tag = "5")]
    pub hello: Option<Hello>,
    /// The snapshot or delta goes on in the next frame, and takes effect only when it is whole.
    #[prost(bool, tag = "6")]
    pub more: bool,
    /// Slots whose records are gone.
    #[prost(uint64, repeated, tag = "7")]
    pub removals: Vec<u64>,
    #[prost(message, repeated, tag = "8")]
    pub entries: Vec<Entry>,
}

/// A new or changed record, new figures for one, or both.
#[derive(Clone, PartialEq, Hash, prost::Message)]
pub struct Entry {
    /// Stands for the record's key. A probe never gives one slot to two keys.
    #[prost(uint64, tag = "1")]
    pub slot: u64,
    /// Also absent for a kind of record that is newer than the reader.
    #[prost(
        oneof = "Record",
        tags = "2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27"
    )]
    pub record: Option<Record>,
    #[prost(message, optional, tag = "100")]
    pub usage: Option<Usage>,
    #[prost(message, optional, tag = "101")]
    pub traffic: Option<TrafficUpdate>,
}

/// Who reports. A report describes one host or one cluster, so role `all` makes two connections.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Hello {
    /// Random, and new each time the probe starts.
    #[prost(string, tag = "1")]
    pub probe: String,
    /// The probe's release.
    #[prost(string, tag = "2")]
    pub version: String,
    #[prost(string, tag = "3")]
    pub cluster: String,
    /// The host that the report describes; absent in a cluster's report.
    #[prost(message, optional, tag = "4")]
    pub machine: Option<Machine>,
    /// The `--node-name` that the probe was given, or a cluster watcher's hostname.
    #[prost(string, tag = "5")]
    pub node_name: String,
    #[prost(int64, tag = "6")]
    pub started_ms: i64,
    #[prost(bool, tag = "7")]
    pub simulated: bool,
    #[prost(message, required, tag = "8")]
    pub allowed: Allowed,
}

/// What identifies a host. A part that cannot be read is empty.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Machine {
    #[prost(string, tag = "1")]
    pub machine_id: String,
    #[prost(string, tag = "2")]
    pub dmi_uuid: String,
    #[prost(string, tag = "3")]
    pub uplink_mac: String,
    #[prost(string, tag = "4")]
    pub boot_id: String,
    /// The inode of the host's PID namespace, which tells apart hosts that share a kernel.
    #[prost(uint64, tag = "5")]
    pub pid_namespace: u64,
    /// When PID 1 started. Two probes whose hosts were up at the same time are not on one rebooted host.
    #[prost(int64, tag = "6")]
    pub booted_ms: i64,
    /// Set by the app, whatever the probe sent: the cluster and the node that its token is limited to.
    #[prost(string, tag = "7")]
    pub vouched_for: String,
}

/// From the app to a probe, uncompressed.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, prost::Message)]
pub struct Reply {
    /// Start a new epoch.
    #[prost(bool, tag = "1")]
    pub resync: bool,
    /// Why the last frame was refused.
    #[prost(string, tag = "2")]
    pub error: String,
    /// The ticket of a call that the probe is to answer; see [`crate::control`].
    #[prost(string, tag = "3")]
    pub call: String,
    /// Send figures only this often from now on, because the map is large. Failures and structure do not wait.
    #[prost(uint32, optional, tag = "4")]
    pub figures_every_ms: Option<u32>,
}

impl Reply {
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode_to_vec()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FrameError> {
        Ok(Self::decode(bytes)?)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("the frame is larger than the limit of {MAX_FRAME_BYTES} bytes")]
    TooLarge,
    #[error("the frame decompresses to more than the limit of {MAX_DECODED_BYTES} bytes")]
    ExpandsTooFar,
    #[error("the frame's content takes more than the limit of {MAX_FRAME_WEIGHT} bytes, or its hello is too long")]
    TooHeavy,
    #[error("the frame is not valid zstd: {0}")]
    Compression(#[from] io::Error),
    #[error("the frame is not a Heddle report: {0}")]
    Malformed(#[from] prost::DecodeError),
    #[error("the frame has protocol version {0}, and this app reads version {VERSION}")]
    Version(u32),
}

impl Frame {
    pub fn to_bytes(&self) -> Result<Vec<u8>, FrameError> {
        Ok(zstd::bulk::compress(&self.encode_to_vec(), 1)?)
    }

    /// What a frame says that it decompresses to. It is held to that.
    pub fn declared_size(bytes: &[u8]) -> Option<usize> {
        let is_single = zstd::zstd_safe::find_frame_compressed_size(bytes) == Ok(bytes.len());
        zstd::zstd_safe::get_frame_content_size(bytes).ok()?.filter(|_| is_single)?.try_into().ok()
    }

    /// As it was sent. The app reads frames with [`Received::read`](crate::Received::read), which holds them to limits.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FrameError> {
        Ok(Self::decode(&*Self::decompress(bytes)?)?)
    }

    /// Decompresses in one pass, straight into the result, so the context keeps no window between frames.
    pub(crate) fn decompress(bytes: &[u8]) -> Result<Vec<u8>, FrameError> {
        thread_local! {
            /// Making one costs more than a heartbeat's decompression.
            static CONTEXT: RefCell<DCtx<'static>> = RefCell::default();
        }
        /// zstd returns its error codes negated.
        const NO_ROOM: usize = (ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall as usize).wrapping_neg();

        if bytes.len() > MAX_FRAME_BYTES {
            return Err(FrameError::TooLarge);
        }
        // To zstd, no bytes are a valid series of no frames.
        if bytes.is_empty() {
            return Err(io::Error::other("it is empty").into());
        }
        // A frame that declares no size gets all the room allowed. Only the pages that it fills take memory.
        let room = Self::declared_size(bytes).unwrap_or(MAX_DECODED_BYTES);
        if room > MAX_DECODED_BYTES {
            return Err(FrameError::ExpandsTooFar);
        }
        let mut plain = Vec::with_capacity(room);
        match CONTEXT.with_borrow_mut(|context| context.decompress(&mut plain, bytes)) {
            Ok(_) => Ok(plain),
            Err(NO_ROOM) if room == MAX_DECODED_BYTES => Err(FrameError::ExpandsTooFar),
            Err(code) => Err(io::Error::other(get_error_name(code)).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Cluster, Host};

    #[test]
    fn the_first_and_last_kinds_of_record_survive_the_wire() {
        let records: [Record; 2] = [Host::default().into(), Cluster::default().into()];
        let entries = records.map(|record| Entry { record: Some(record), ..Entry::default() });
        let frame = Frame { version: VERSION, entries: entries.into(), ..Frame::default() };
        assert_eq!(Frame::from_bytes(&frame.to_bytes().unwrap()).unwrap(), frame);
    }

    #[test]
    fn a_frame_that_declares_no_size_is_read_up_to_the_limit() {
        let stream = |plain: &[u8]| zstd::encode_all(plain, 1).unwrap();
        let frame = Frame { version: VERSION, epoch: 7, ..Frame::default() };
        let bytes = stream(&frame.encode_to_vec());
        assert_eq!((Frame::declared_size(&bytes), Frame::from_bytes(&bytes).unwrap()), (None, frame));
        assert!(matches!(Frame::decompress(&bytes[..bytes.len() - 1]), Err(FrameError::Compression(_))));
        assert_eq!(Frame::decompress(&stream(&vec![0; MAX_DECODED_BYTES])).unwrap().len(), MAX_DECODED_BYTES);
        assert!(matches!(Frame::decompress(&stream(&vec![0; MAX_DECODED_BYTES + 1])), Err(FrameError::ExpandsTooFar)));
    }

    #[test]
    fn each_bad_frame_is_refused_with_its_cause() {
        let refusal = |bytes: &[u8]| crate::Received::read(bytes).err().unwrap();
        let compress = |plain: &[u8]| zstd::bulk::compress(plain, 1).unwrap();
        assert!(matches!(refusal(&vec![0; MAX_FRAME_BYTES + 1]), FrameError::TooLarge));
        assert!(matches!(refusal(&compress(&vec![0; MAX_DECODED_BYTES + 1])), FrameError::ExpandsTooFar));
        assert!(matches!(refusal(b""), FrameError::Compression(_)));
        assert!(matches!(refusal(b"hello"), FrameError::Compression(_)));
        assert!(matches!(refusal(&compress(&[0xff; 9])), FrameError::Malformed(_)));
        let future = Frame { version: VERSION + 1, ..Frame::default() };
        assert!(matches!(refusal(&future.to_bytes().unwrap()), FrameError::Version(_)));
    }
}
