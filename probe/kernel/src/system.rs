//! The crate's only unsafe code.
#![allow(unsafe_code)]

use std::ops::Range;
use std::time::Duration;

/// Returns freed memory to the system. Parsing the kernel's BTF leaves many megabytes of it.
pub fn release_freed() {
    // SAFETY: malloc_trim takes the allocator's own locks and touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Unmaps the program's code and constants, so that only what stays in use is mapped again. Most served the start.
pub fn release_code() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    for range in unwritten(&maps, release_code as fn() as usize) {
        // SAFETY: these pages come from the executable and are never written, so each comes back as it was.
        unsafe { libc::madvise(range.start as *mut libc::c_void, range.len(), libc::MADV_DONTNEED) };
    }
}

/// The code that has the address `code`, and the start of the same file. Its other read-only part was relocated.
fn unwritten(maps: &str, code: usize) -> Vec<Range<usize>> {
    let number = |text| usize::from_str_radix(text, 16).ok();
    let regions = maps.lines().filter_map(|row| {
        let columns: Vec<_> = row.split_whitespace().collect();
        let &[range, access, offset, device, inode, ..] = &columns[..] else { return None };
        let (start, end) = range.split_once('-')?;
        let clean = inode != "0" && (access == "r-xp" || access == "r--p" && number(offset)? == 0);
        clean.then_some((number(start)?..number(end)?, (device, inode)))
    });
    let program = regions.clone().find(|(range, _)| range.contains(&code)).map(|(_, file)| file);
    regions.filter(|(_, file)| Some(*file) == program).map(|(range, _)| range).collect()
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
    fn only_the_programs_own_unwritten_pages_are_released() {
        let maps = "10-20 r--p 00 fe:0 7 /a\n20-30 r-xp 10 fe:0 7 /a\n30-40 r--p 20 fe:0 7 /a\n40-50 rw-p 30 fe:0 7 /a\n\
                    50-60 r-xp 00 fe:0 8 /b\n60-70 r-xp 00 00:0 0";
        assert_eq!(unwritten(maps, 0x25), [0x10..0x20, 0x20..0x30]);
        assert_eq!(unwritten(maps, 0x65), []);
    }

    #[test]
    fn run_time_rises_with_work_and_is_unknown_for_no_process() {
        let before = run_time(std::process::id()).unwrap();
        assert!(run_time(std::process::id()).unwrap() > before);
        assert_eq!(run_time(1 << 23), None);
    }
}
