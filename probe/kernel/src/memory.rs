//! The crate's only unsafe code.
#![allow(unsafe_code)]

/// Returns freed memory to the system. Parsing the kernel's BTF leaves many megabytes of it.
pub fn release_freed() {
    // SAFETY: malloc_trim takes the allocator's own locks and touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
