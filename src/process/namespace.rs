//! The sandbox: a user and a mount namespace in which some paths are read-only and some are hidden.
//!
//! Landlock would also do, but it forbids the mounts that Codex's own sandbox makes inside ours.

#![expect(unsafe_code, reason = "unshare, fork and mount_setattr have no safe form")]

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::mount::{
    MountFlags, MountPropagationFlags, mount, mount_bind, mount_bind_recursive, mount_change,
};
use rustix::process::{Pid, WaitOptions, getegid, geteuid};
use rustix::thread::{CapabilitySet, UnshareFlags, remove_capability_from_bounding_set};

use super::SandboxPaths;

pub(super) fn enter(sandbox_paths: &SandboxPaths) -> io::Result<()> {
    enter_namespaces().map_err(|error| io::Error::other(format!("cannot make a user namespace: {error}")))?;
    mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM)?;
    // These are opened first, because the mounts below may hide their paths.
    let writable: Vec<_> =
        sandbox_paths.writable.iter().filter_map(|path| Some((path, File::open(path).ok()?))).collect();
    let shown: Vec<_> =
        sandbox_paths.shown.iter().filter_map(|path| Some((path, File::open(path).ok()?))).collect();
    let with_path = |path: &Path, result: io::Result<()>| {
        result.map_err(|error| io::Error::other(format!("cannot confine {}: {error}", path.display())))
    };
    for path in sandbox_paths.read_only.iter().filter(|path| path.exists()) {
        with_path(path, mount_bind_recursive(path, path).map_err(Into::into))?;
        with_path(path, restrict(path, libc::MOUNT_ATTR_RDONLY, libc::AT_RECURSIVE))?;
    }
    let mut hidden_folders = Vec::new();
    let (inner, outer): (Vec<_>, Vec<_>) = sandbox_paths
        .hidden
        .iter()
        .partition(|path| sandbox_paths.shown.iter().any(|shown| path.starts_with(shown)));
    for path in outer {
        with_path(path, hide(path, &mut hidden_folders))?;
    }
    for (path, opened) in shown {
        if opened.metadata()?.is_dir() {
            with_path(path, fs::create_dir_all(path))?;
        } else if !path.exists() {
            with_path(
                path,
                path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, "")),
            )?;
        }
        with_path(
            path,
            mount_bind(format!("/proc/self/fd/{}", opened.as_raw_fd()), path).map_err(Into::into),
        )?;
        with_path(path, restrict(path, libc::MOUNT_ATTR_RDONLY, 0))?;
    }
    for path in inner {
        with_path(path, hide(path, &mut hidden_folders))?;
    }
    for (path, folder) in writable {
        with_path(path, fs::create_dir_all(path))?;
        with_path(
            path,
            mount_bind(format!("/proc/self/fd/{}", folder.as_raw_fd()), path).map_err(Into::into),
        )?;
    }
    // A mount that hides a folder may itself be hidden by a later one.
    for path in hidden_folders.into_iter().filter(|path| path.exists()) {
        with_path(path, restrict(path, libc::MOUNT_ATTR_RDONLY, 0))?;
    }
    // Root would regain these capabilities on exec, and could then undo the mounts that hide paths.
    remove_capability_from_bounding_set(CapabilitySet::SYS_ADMIN)?;
    remove_capability_from_bounding_set(CapabilitySet::SYS_PTRACE)?;
    Ok(())
}

/// Hides a path by mounting over it. A folder is added to `hidden_folders`, and stays writable until all the mount
/// points in it are made.
fn hide<'a>(path: &'a Path, hidden_folders: &mut Vec<&'a Path>) -> io::Result<()> {
    if path.is_dir() {
        mount("tmpfs", path, "tmpfs", MountFlags::empty(), c"mode=0755,size=64k")?;
        hidden_folders.push(path);
    } else if path.exists() {
        // A device on a `nodev` mount cannot be opened, even by root.
        mount_bind("/dev/null", path)?;
        restrict(path, libc::MOUNT_ATTR_NODEV | libc::MOUNT_ATTR_RDONLY, 0)?;
    }
    Ok(())
}

fn unshare() -> io::Result<()> {
    // SAFETY: the file table is not unshared, so no descriptor changes its meaning.
    Ok(unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWNS) }?)
}

fn enter_namespaces() -> io::Result<()> {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    let (mut ready, mut signal) = io::pipe()?;
    // Root keeps its access to other users' files only if all ids are mapped, and only a process outside the
    // namespace can map them.
    // SAFETY: this process has one thread, and the child leaves through `_exit`.
    let mapper = if user == 0 { unsafe { libc::fork() } } else { -1 };
    if mapper == 0 {
        drop(signal);
        let mapped =
            ready.read_exact(&mut [0]).and_then(|()| map_all_ids(std::os::unix::process::parent_id()));
        // SAFETY: ends the forked child without running the parent's exit handlers.
        unsafe { libc::_exit(i32::from(mapped.is_err())) };
    }
    unshare()?;
    signal.write_all(b".")?;
    if let Some(mapper) = Pid::from_raw(mapper.max(0)) {
        rustix::process::waitpid(Some(mapper), WaitOptions::empty())?;
    }
    if fs::read("/proc/self/uid_map")?.is_empty() {
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    }
    if fs::read("/proc/self/gid_map")?.is_empty() {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    Ok(())
}

/// Maps every id that exists here to itself in the namespace of `pid`.
fn map_all_ids(pid: u32) -> io::Result<()> {
    for map in ["uid_map", "gid_map"] {
        let identity = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [first, _, count] => format!("{first} {first} {count}\n"),
            _ => String::new(),
        };
        let ranges: String = fs::read_to_string(format!("/proc/self/{map}"))?.lines().map(identity).collect();
        fs::write(format!("/proc/{pid}/{map}"), ranges)?;
    }
    Ok(())
}

/// Adds attributes to a mount. Unlike a remount, this does not touch the attributes that the kernel has locked. It
/// needs Linux 5.12.
fn restrict(path: &Path, attributes: u64, flags: i32) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: both pointers are valid during the call, and the size is that of `change`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
