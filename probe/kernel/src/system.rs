//! The crate's only unsafe code.
#![allow(unsafe_code)]

use std::time::Duration;

/// Returns freed memory to the system. Parsing the kernel's BTF leaves many megabytes of it.
pub fn release_freed() {
    // SAFETY: malloc_trim takes the allocator's own locks and touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Unmaps the program's code, so that only what goes on running is mapped again. Most of it ran only at the start.
pub fn release_code() {
    let here = release_code as fn() as usize;
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let mut code = maps.lines().filter_map(|row| {
        let mut columns = row.split_whitespace();
        let (start, end) = columns.next()?.split_once('-')?;
        let from_file = columns.next()? == "r-xp" && columns.nth(2)? != "0";
        from_file.then_some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    });
    if let Some(range) = code.find(|range| range.contains(&here)) {
        // SAFETY: these pages come from the executable and are never written, so each comes back as it was.
        unsafe { libc::madvise(range.start as *mut libc::c_void, range.len(), libc::MADV_DONTNEED) };
    }
}

/// How long all of a process's threads have run. It takes a tenth of the time of any file in `/proc`.
pub fn run_time(pid: u32) -> Option<Duration> {
    // What clock_getcpuclockid(3) gives, without the system call by which it checks the process.
    let clock = (!(pid as libc::clockid_t) << 3) | 2;
    let mut time = std::mem::MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: the call writes only to `time`, for which any bytes are valid.
    let (outcome, time) = unsafe { (libc::clock_gettime(clock, time.as_mut_ptr()), time.assume_init()) };
    (outcome == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn run_time_rises_with_work_and_is_unknown_for_no_process() {
        let before = run_time(std::process::id()).unwrap();
        assert!(run_time(std::process::id()).unwrap() > before);
        assert_eq!(run_time(1 << 23), None);
    }
}
