//! A child process, with all that it starts.

use std::io;

use onnx_kiln_wire::TOKEN_VARIABLE;
use tokio::process::{Child, Command};

/// The child leads a process group of its own, so Ctrl-C does not reach it. Dropping this kills the group.
pub struct Group(pub Child);

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        #[cfg(unix)]
        command.process_group(0);
        #[cfg(windows)]
        command.creation_flags(0x200); // CREATE_NEW_PROCESS_GROUP
        command
            .env_remove(TOKEN_VARIABLE)
            .kill_on_drop(true)
            .spawn()
            .map(Self)
    }

    /// Once the leader has been waited for, its number may be another's, and this does nothing.
    pub fn kill(&mut self) {
        #[cfg(unix)]
        if let Some(leader) = self
            .0
            .id()
            .and_then(|id| rustix::process::Pid::from_raw(id.cast_signed()))
        {
            let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
        }
        let _ = self.0.start_kill();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}
