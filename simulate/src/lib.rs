//! Seeded clusters of any size, sent over the real protocol.
