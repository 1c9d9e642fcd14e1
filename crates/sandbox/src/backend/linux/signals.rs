//! Before Landlock ABI 6 and without namespaces, each signal waits for the gateway, which keeps it inside the sandbox.

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal};

use super::connects::PendingCall;
use super::tree;

impl PendingCall<'_> {
    pub fn is_signal(&self) -> bool {
        self.is(libc::SYS_kill) || self.is(libc::SYS_tgkill)
    }

    pub fn signal_if_inside(self) {
        let target = self.call.data.args[0] as i32;
        // Its own number cannot pass to another process while it lives, and a thread cannot change an argument.
        if target == 0 || self.process().is_some_and(|own| own.as_raw_pid() == target) {
            return self.let_the_kernel_decide();
        }
        // Any other could, if the caller held its call back. So the gateway sends the signal itself, at once.
        let pid = self.find_in_own_sandbox(target);
        // The answer goes first, since a signal to the caller's own group would make it call again.
        self.respond(pid.err().map_or(0, Errno::raw_os_error), 0);
        if let Some((pid, signal)) = pid.ok().zip(Signal::from_named_raw(self.call.data.args[1] as i32)) {
            let _ =
                if target < 0 { process::kill_process_group(pid, signal) } else { process::kill_process(pid, signal) };
        }
    }

    /// The process, or the group's leader, if it is in the caller's sandbox.
    fn find_in_own_sandbox(&self, target: i32) -> Result<Pid, Errno> {
        let pid = target.checked_abs().and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
        process::test_kill_process(pid)?;
        let monitor = tree::monitor_of(self.call.pid as i32).filter(|_| self.is(libc::SYS_kill) && self.is_waiting());
        if monitor.is_some() && monitor == tree::monitor_of(pid.as_raw_pid()) { Ok(pid) } else { Err(Errno::PERM) }
    }
}
