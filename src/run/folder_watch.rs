//! Notices what no file's stamp shows: that its folder was moved away and back, or that it has a new neighbour.

use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub(super) use linux::FolderWatch;

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux reports these"))]
pub(super) enum FolderEvent {
    /// This folder was renamed.
    Moved(PathBuf),
    /// This path was made.
    Added(PathBuf),
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashMap;
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    use super::FolderEvent;

    pub(in crate::run) struct FolderWatch {
        queue: OwnedFd,
        folders: HashMap<i32, PathBuf>,
    }

    impl FolderWatch {
        /// `None` if the user has no watches left.
        pub fn new() -> Option<Self> {
            let queue = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok()?;
            Some(Self { queue, folders: HashMap::new() })
        }

        /// Watches the folder that is at this path now, if there is one.
        pub fn add(&mut self, folder: &Path, reports_additions: bool) {
            let mut flags = WatchFlags::MOVE_SELF | WatchFlags::DONT_FOLLOW;
            flags.set(WatchFlags::CREATE | WatchFlags::MOVED_TO, reports_additions);
            if let Ok(id) = inotify::add_watch(&self.queue, folder, flags) {
                self.folders.insert(id, folder.to_owned());
            }
        }

        /// What has happened since the last call.
        pub fn take(&self) -> Vec<FolderEvent> {
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
            let mut events = Vec::new();
            while let Ok(event) = reader.next() {
                let Some(folder) = self.folders.get(&event.wd()) else { continue };
                if let Some(name) = event.file_name() {
                    events.push(FolderEvent::Added(folder.join(OsStr::from_bytes(name.to_bytes()))));
                } else if event.events().contains(ReadFlags::MOVE_SELF) {
                    events.push(FolderEvent::Moved(folder.clone()));
                }
            }
            events
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) enum FolderWatch {}

#[cfg(not(target_os = "linux"))]
impl FolderWatch {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn add(&mut self, _: &std::path::Path, _: bool) {
        match *self {}
    }

    pub fn take(&self) -> Vec<FolderEvent> {
        match *self {}
    }
}
