//! The memory limit of a container or a batch job, from Linux's control groups of version 1 or 2.

use std::path::{Component, Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
enum Version {
    One,
    Two,
}

/// A part of a hierarchy of groups that is visible as folders.
struct Mount {
    version: Version,
    /// The group that `folder` shows. In a container it is often not the top one.
    group: PathBuf,
    folder: PathBuf,
}

/// The least limit in bytes of this process's group and those above it. `root` is the folder that holds `proc`.
pub(crate) fn memory_limit(root: &Path) -> Option<u64> {
    let groups = read(&root.join("proc/self/cgroup"))?;
    let mounts = read(&root.join("proc/self/mountinfo"))?;
    let limit_under = |mount: Mount| {
        let group = groups.lines().find_map(|line| own_group(line, mount.version))?;
        let below = group.strip_prefix(&mount.group).ok()?;
        // A group outside this process's namespace is written with `..`, and has no folder here.
        if below.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let top = root.join(mount.folder.strip_prefix("/").ok()?);
        below.ancestors().filter_map(|group| limit_in(&top.join(group), mount.version)).min()
    };
    mounts.lines().filter_map(Mount::parse).filter_map(limit_under).min()
}

/// An unrelated mount whose name is not UTF-8 must not hide the limit.
fn read(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned())
}

fn lists_memory(names: &str) -> bool {
    names.split(',').any(|name| name == "memory")
}

/// Reads `ID:CONTROLLERS:GROUP`, if that line is of the hierarchy that limits memory under `version`.
fn own_group(line: &str, version: Version) -> Option<&Path> {
    let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
    let limits_memory = match version {
        Version::One => lists_memory(controllers),
        Version::Two => controllers.is_empty(),
    };
    limits_memory.then_some(Path::new(group))
}

impl Mount {
    /// Reads `ID PARENT DEVICE GROUP FOLDER ... - TYPE SOURCE OPTIONS`, if that mount can limit memory.
    fn parse(line: &str) -> Option<Self> {
        let (place, system) = line.split_once(" - ")?;
        let version = match system.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => Version::Two,
            ["cgroup", _, options] if lists_memory(options) => Version::One,
            _ => return None,
        };
        // The kernel writes these in octal. systemd's names often hold a backslash.
        let unescape = |path: &str| path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\134", r"\").into();
        let mut paths = place.split(' ').skip(3).map(unescape);
        Some(Self { version, group: paths.next()?, folder: paths.next()? })
    }
}

/// Without a limit, version 2 writes `max`, and version 1 a number past any machine's memory.
fn limit_in(folder: &Path, version: Version) -> Option<u64> {
    let number_in = |file: &str| read(&folder.join(file))?.trim().parse().ok();
    match version {
        Version::Two => number_in("memory.max"),
        Version::One => {
            // This also counts the groups above a container's, whose folders it cannot see.
            let statistics = read(&folder.join("memory.stat")).unwrap_or_default();
            let inherited =
                statistics.lines().find_map(|it| it.strip_prefix("hierarchical_memory_limit ")?.parse().ok());
            number_in("memory.limit_in_bytes").into_iter().chain(inherited).min()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNIFIED: &str = "30 24 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate";
    const HYBRID: &str = "37 36 0:33 / /cg/cpu rw - cgroup cgroup rw,cpu\n\
                          40 36 0:36 / /cg/memory rw - cgroup cgroup rw,blkio,memory\n\
                          46 36 0:42 / /cg/unified rw - cgroup2 cgroup2 rw";

    fn limit(groups: &str, mounts: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [("proc/self/cgroup", groups), ("proc/self/mountinfo", mounts)].iter().chain(files) {
            let file = root.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, format!("{text}\n")).unwrap();
        }
        memory_limit(root.path())
    }

    #[test]
    fn the_least_limit_of_a_group_and_its_ancestors_holds() {
        let files = [
            ("cg/jobs/memory.max", "700"),
            ("cg/jobs/a:1/memory.max", "max"),
            ("cg/jobs/a:1/step/memory.max", "900"),
            ("cg/jobs/b/memory.max", "100"),
        ];
        assert_eq!(limit("0::/jobs/a:1/step", UNIFIED, &files), Some(700));
        assert_eq!(limit("0::/jobs/b", UNIFIED, &files), Some(100));
        assert_eq!(limit("0::/", UNIFIED, &files), None);
        assert_eq!(limit("0::/", UNIFIED, &[("cg/memory.max", "300")]), Some(300));
    }

    #[test]
    fn version_one_is_read_from_the_hierarchy_of_memory() {
        let files = [
            ("cg/memory/memory.limit_in_bytes", "9223372036854771712"),
            ("cg/memory/job/memory.limit_in_bytes", "500"),
            ("cg/memory/job/step/memory.limit_in_bytes", "9223372036854771712"),
            ("cg/memory/other/memory.limit_in_bytes", "1"),
        ];
        assert_eq!(limit("5:cpu:/other\n4:blkio,memory:/job/step\n0::/other", HYBRID, &files), Some(500));
    }

    #[test]
    fn a_container_sees_its_own_group_as_the_top_folder() {
        let groups = r"4:memory:/pods/a\x2db";
        let mounts = r"40 36 0:36 /pods/a\134x2db /c\040g ro - cgroup cgroup rw,memory";
        let own = ("c g/memory.limit_in_bytes", "800");
        assert_eq!(limit(groups, mounts, &[own]), Some(800));
        let inherited = ("c g/memory.stat", "rss 5\nhierarchical_memory_limit 600");
        assert_eq!(limit(groups, mounts, &[own, inherited]), Some(600));
        assert_eq!(limit("4:memory:/pods/other", mounts, &[own]), None);
    }

    #[test]
    fn what_cannot_be_read_is_no_limit() {
        assert_eq!(limit("0::/../outside", UNIFIED, &[("cg/memory.max", "5"), ("outside/memory.max", "5")]), None);
        assert_eq!(limit("0::/", UNIFIED, &[("cg/memory.max", "-1")]), None);
        assert_eq!(limit("nonsense", "- cgroup2\n1 - cgroup2", &[]), None);
        assert_eq!(memory_limit(tempfile::tempdir().unwrap().path()), None);
    }
}
