//! The sending end of the report protocol.
