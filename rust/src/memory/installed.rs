//! The memory that the machine has, whatever its kernel is willing to promise.

use std::fs::read_to_string;
use std::path::Path;

/// Smaller requests are not worth reading the kernel's files for.
const LARGE: usize = 64 << 20;

/// False if this process cannot write to `bytes` more, even with the machine to itself. Other
/// systems than Linux refuse such a request themselves, or make room on disk.
pub fn fits(bytes: usize) -> bool {
    bytes < LARGE || !cfg!(target_os = "linux") || room().is_none_or(|room| bytes as u64 <= room)
}

fn room() -> Option<u64> {
    let machine = read_to_string("/proc/meminfo").ok()?;
    let process = read_to_string("/proc/self/status").ok()?;
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let memory =
        limits(Path::new("/sys/fs/cgroup"), &groups).fold(field(&machine, "MemTotal:")?, u64::min);
    let used = field(&process, "RssAnon:")? + field(&process, "VmSwap:").unwrap_or(0);
    Some((memory + field(&machine, "SwapTotal:")?).saturating_sub(used))
}

/// The bytes on a line such as `MemTotal: 123 kB`.
fn field(text: &str, name: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
    Some(1024 * rest.split_whitespace().next()?.parse::<u64>().ok()?)
}

/// The limits of this process's control groups and their parents, as a container or a batch job
/// has them. A line of `groups` is `number:controllers:path`, with no controllers in version 2.
fn limits<'a>(root: &'a Path, groups: &'a str) -> impl Iterator<Item = u64> + 'a {
    let places =
        groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
            ("", path) => Some(("", path, "memory.max")),
            ("memory", path) => Some(("memory", path, "memory.limit_in_bytes")),
            _ => None,
        });
    places.flat_map(move |(folder, path, file)| {
        Path::new(path).ancestors().filter_map(move |group| {
            read_to_string(root.join(folder).join(group).join(file)).ok()?.trim().parse().ok()
        })
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn limits_come_from_both_versions_and_every_parent() {
        let root = std::env::temp_dir().join(format!("statopt-groups-{}", std::process::id()));
        fs::create_dir_all(root.join("job/step")).unwrap();
        fs::create_dir_all(root.join("memory")).unwrap();
        fs::write(root.join("job/step/memory.max"), "max\n").unwrap();
        fs::write(root.join("job/memory.max"), "1000\n").unwrap();
        fs::write(root.join("memory/memory.limit_in_bytes"), "2000\n").unwrap();
        let found: Vec<_> = limits(&root, "3:cpu:/job\n0::/job/step\n4:memory:/host/a\n").collect();
        fs::remove_dir_all(root).unwrap();
        assert_eq!(found, [1000, 2000]);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_petabyte_does_not_fit() {
        assert!(fits(LARGE) && !fits(1 << 50));
    }
}
