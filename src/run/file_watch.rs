//! Asks the kernel whether any of many files has been touched, which is cheaper than looking at each.

#[cfg(target_os = "linux")]
pub(super) use linux::FileWatch;

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::BTreeSet;
    use std::os::fd::OwnedFd;
    use std::path::Path;

    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

    /// ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS. On others, another machine may change a file unannounced.
    const LOCAL_FILE_SYSTEMS: [i128; 7] =
        [0xEF53, 0x5846_5342, 0x9123_683E, 0x0102_1994, 0x794C_7630, 0x2FC1_2FC1, 0xF2F5_2010];

    /// Gets an event when a file's stamp may have changed.
    pub(in crate::run) struct FileWatch(OwnedFd);

    impl FileWatch {
        /// `None` if not all of the files can be watched.
        pub fn on<'a>(files: impl Iterator<Item = &'a Path>) -> Option<Self> {
            let queue = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok()?;
            let moves = WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF;
            let edits = moves | WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
            let mut folders = BTreeSet::new();
            for file in files {
                let kind = i128::from(rustix::fs::statfs(file).ok()?.f_type);
                LOCAL_FILE_SYSTEMS.contains(&kind).then_some(())?;
                // A link is watched itself. The file behind it has its own entry.
                inotify::add_watch(&queue, file, edits | WatchFlags::DONT_FOLLOW).ok()?;
                folders.extend(file.ancestors().skip(1));
            }
            for folder in folders {
                inotify::add_watch(&queue, folder, moves | WatchFlags::DONT_FOLLOW).ok()?;
            }
            Some(Self(queue))
        }

        /// Once it has any, it must be replaced, since a file may now be another one.
        pub fn has_events(&self) -> bool {
            rustix::io::ioctl_fionread(&self.0) != Ok(0)
        }
    }

    #[cfg(test)]
    #[expect(clippy::disallowed_methods, reason = "the test edits files as a user does")]
    mod tests {
        use std::fs;

        use super::*;

        #[test]
        fn it_has_events_for_an_edit_a_replacement_and_a_moved_folder_but_not_for_a_read() {
            let edits: [fn(&Path); 3] = [
                |root| fs::write(root.join("a/gold"), "1").unwrap(),
                |root| fs::rename(root.join("a/other"), root.join("a/gold")).unwrap(),
                |root| fs::rename(root.join("a"), root.join("b")).unwrap(),
            ];
            for edit in edits {
                let root = tempfile::tempdir_in("/dev/shm").unwrap();
                let gold = root.path().join("a/gold");
                fs::create_dir(root.path().join("a")).unwrap();
                fs::write(&gold, "1").unwrap();
                let file_watch = FileWatch::on([&*gold].into_iter()).unwrap();
                fs::read(&gold).unwrap();
                fs::write(root.path().join("a/other"), "1").unwrap();
                assert!(!file_watch.has_events());
                edit(root.path());
                assert!(file_watch.has_events());
            }
        }
    }
}

/// Other systems look at each file.
#[cfg(not(target_os = "linux"))]
pub(super) enum FileWatch {}

#[cfg(not(target_os = "linux"))]
impl FileWatch {
    pub fn on<'a>(_: impl Iterator<Item = &'a std::path::Path>) -> Option<Self> {
        None
    }

    pub fn has_events(&self) -> bool {
        match *self {}
    }
}
