//! A list that is cheap to copy, and to change after copying.

use std::sync::Arc;

const CHUNK: usize = 32;

/// Copies share their chunks, and a write copies only the chunk that it falls in. What was never set is the default.
#[derive(Clone, Default)]
pub struct Column<T>(Arc<Vec<Arc<[T; CHUNK]>>>);

impl<T: Clone + Default> Column<T> {
    #[inline]
    pub fn get(&self, index: u32) -> Option<&T> {
        Some(&self.0.get(index as usize / CHUNK)?[index as usize % CHUNK])
    }

    pub fn get_mut(&mut self, index: u32) -> &mut T {
        let (chunks, chunk) = (Arc::make_mut(&mut self.0), index as usize / CHUNK);
        if chunks.len() <= chunk {
            chunks.resize_with(chunk + 1, Arc::default);
        }
        &mut Arc::make_mut(&mut chunks[chunk])[index as usize % CHUNK]
    }

    /// Rounded up to a whole chunk.
    pub(crate) fn len(&self) -> u32 {
        (self.0.len() * CHUNK) as u32
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(self.0.iter().flat_map(|chunk| chunk.iter()))
    }

    /// The places that may differ, because they lie in chunks that the two do not share.
    pub fn unshared<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = u32> + 'a {
        let chunks = if Arc::ptr_eq(&self.0, &other.0) { 0 } else { self.0.len().max(other.0.len()) };
        let differs = |chunk: &usize| self.0.get(*chunk).map(Arc::as_ptr) != other.0.get(*chunk).map(Arc::as_ptr);
        (0..chunks).filter(differs).flat_map(|chunk| (chunk * CHUNK) as u32..((chunk + 1) * CHUNK) as u32)
    }
}
