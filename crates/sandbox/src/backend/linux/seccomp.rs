//! The system call filter. Each rule says what it closes.

use std::io;
use std::os::fd::OwnedFd;

use libc::*;

use super::supervisor::{ATTRIBUTE_CALLS, CHANGING_CALLS, LOOKS, MAKES, OPENS};
use super::{landlock, sys};
use crate::spec::{Mediation, SandboxSpec};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;

const REFUSE: u32 = SECCOMP_RET_ERRNO | EPERM as u32;
/// Programs fall back to an older call only on this error.
const ABSENT: u32 = SECCOMP_RET_ERRNO | ENOSYS as u32;
const NO_SUCH_FAMILY: u32 = SECCOMP_RET_ERRNO | EAFNOSUPPORT as u32;

const NEW_NAMESPACES: i32 =
    CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;

/// From this number on, the calls are newer than these rules. Some of them change a file's attributes.
const FIRST_UNKNOWN: u32 = 463;

/// Requests that change a file through a descriptor that is only for reading: its flags, its project, and verity.
const FILE_REQUESTS: [u32; 4] = [0x4008_6602, 0x4004_6602, 0x401c_5820, 0x4080_6685];

/// The kinds of request with which btrfs and bcachefs make, copy and remove whole folders for any user.
const SUBVOLUME_REQUESTS: [i32; 2] = [0x9400, 0xbc00];

/// A test on the low half of an argument.
#[derive(Clone, Copy)]
enum ArgumentTest {
    Is(usize, i32),
    HasAny(usize, i32),
    /// The argument, a mask, and what is left of the argument under it.
    Masked(usize, i32, i32),
}

use ArgumentTest::{HasAny, Is, Masked};

fn socket_type_is(kind: i32) -> ArgumentTest {
    Masked(1, 0xf, kind)
}

/// The first rule whose tests all hold decides. A call that meets none is allowed.
#[derive(Default)]
struct Filter(Vec<(c_long, Vec<ArgumentTest>, u32)>);

/// Returns the supervisor's listener, where there is one.
pub fn install(spec: &SandboxSpec, landlock_abi: u32) -> io::Result<Option<OwnedFd>> {
    let install =
        |is_listening| sys::install_filter(&Filter::of(spec, landlock_abi, is_listening).compile(), is_listening);
    match install(true) {
        // Only one listener can exist, and WSL2 may have it. In a network namespace, grants of fixed ports work
        // without.
        Err(error) if error.raw_os_error() == Some(EBUSY) && spec.view.mediation == Mediation::None => install(false),
        Err(error) if error.raw_os_error() == Some(EBUSY) => Err(io::Error::other(
            "another program supervises system calls here already, so the server's files cannot be guarded. On WSL2, switch mirrored networking off",
        )),
        outcome => super::name_step("installing the seccomp filter", outcome),
    }
}

impl Filter {
    fn of(spec: &SandboxSpec, landlock_abi: u32, is_listening: bool) -> Self {
        let mut filter = Self::default();
        let reports_tries = spec.reports_tries && is_listening;
        filter.mediate(spec.view.mediation, reports_tries);
        // Their arguments are out of a filter's sight.
        filter.always(&[SYS_clone3, SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register], ABSENT);
        // The user's kernel keyrings, and other processes' memory and descriptors.
        filter.always(
            &[
                SYS_keyctl,
                SYS_add_key,
                SYS_request_key,
                SYS_ptrace,
                SYS_process_vm_readv,
                SYS_process_vm_writev,
                SYS_pidfd_getfd,
                SYS_kcmp,
            ],
            REFUSE,
        );
        // Ways to change or leave the file system that it was given.
        filter.always(
            &[
                SYS_mount,
                SYS_umount2,
                SYS_pivot_root,
                SYS_chroot,
                SYS_fsopen,
                SYS_fsmount,
                SYS_fspick,
                SYS_open_tree,
                SYS_move_mount,
                SYS_mount_setattr,
            ],
            REFUSE,
        );
        filter.always(&[SYS_open_by_handle_at, SYS_setns, SYS_unshare], REFUSE);
        filter.when(SYS_clone, &[HasAny(0, NEW_NAMESPACES)], REFUSE);
        // Once the gateway has died, a listener of the server's own would answer in its place.
        filter.when(SYS_seccomp, &[HasAny(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as i32)], REFUSE);
        // Kernel surface that no server needs.
        filter.always(
            &[
                SYS_bpf,
                SYS_perf_event_open,
                SYS_userfaultfd,
                SYS_fanotify_init,
                SYS_syslog,
                SYS_kexec_load,
                SYS_init_module,
                SYS_finit_module,
            ],
            REFUSE,
        );
        // Typing into the user's terminal.
        filter.when(SYS_ioctl, &[Is(1, TIOCSTI as i32)], REFUSE);
        filter.when(SYS_ioctl, &[Is(1, TIOCLINUX as i32)], REFUSE);

        // Loading a line discipline reaches drivers that no server needs.
        filter.when(SYS_ioctl, &[Is(1, TIOCSETD as i32)], REFUSE);

        // Without a network of its own, a datagram socket can take an abstract name that the user's programs send to.
        let is_alone = !spec.needs_namespaces();
        if landlock::confines_sockets() && (!is_alone || spec.unix_sockets) {
            filter.when(SYS_socket, &[Is(0, AF_UNIX)], SECCOMP_RET_ALLOW);
        } else {
            // These kinds reach a peer only by `connect`, which the supervisor checks. A datagram can go to any path.
            for kind in [SOCK_STREAM, SOCK_SEQPACKET] {
                let tests = [Is(0, AF_UNIX), socket_type_is(kind)];
                filter.when(SYS_socketpair, &tests, SECCOMP_RET_ALLOW);
                if is_listening || spec.unix_sockets {
                    filter.when(SYS_socket, &tests, SECCOMP_RET_ALLOW);
                }
            }
            filter.always(&[SYS_socketpair], REFUSE);
        }
        if is_alone {
            filter.without_namespaces(landlock_abi);
        } else {
            // Not AF_VSOCK, which ignores network namespaces.
            for family in [AF_INET, AF_INET6, AF_NETLINK] {
                filter.when(SYS_socket, &[Is(0, family)], SECCOMP_RET_ALLOW);
            }
        }
        filter.always(&[SYS_socket], NO_SUCH_FAMILY);
        if is_listening {
            filter.always(&[SYS_connect, SYS_listen], SECCOMP_RET_USER_NOTIF);
        }
        // These come last, since the supervisor lets such a call go on that an earlier rule may refuse.
        if reports_tries {
            filter.report_tries();
        }
        filter
    }

    /// Shows the supervisor the calls on files that it does not make itself.
    fn report_tries(&mut self) {
        for &(call, _, flags) in LOOKS {
            // That is how programs ask about a file that they have open.
            if let Some(flags) = flags {
                self.when(call, &[HasAny(flags, AT_EMPTY_PATH)], SECCOMP_RET_ALLOW);
            }
            self.always(&[call], SECCOMP_RET_USER_NOTIF);
        }
        for &(call, _) in OPENS.iter().chain(MAKES) {
            self.always(&[call], SECCOMP_RET_USER_NOTIF);
        }
    }

    /// Hands calls on files to the supervisor.
    fn mediate(&mut self, mediation: Mediation, reports_tries: bool) {
        if mediation >= Mediation::Files {
            for &(call, flags) in OPENS {
                // Such a descriptor can do nothing but name a file in another call.
                self.when(call, &[HasAny(flags, O_PATH)], SECCOMP_RET_ALLOW);
                if mediation < Mediation::Folders && !reports_tries {
                    // A listing shows names only, and searches make many.
                    self.when(call, &[Masked(flags, O_TMPFILE | O_CREAT, O_DIRECTORY)], SECCOMP_RET_ALLOW);
                }
                self.always(&[call], SECCOMP_RET_USER_NOTIF);
            }
            self.always(&CHANGING_CALLS.concat(), SECCOMP_RET_USER_NOTIF);
            self.always(&[SYS_openat2], ABSENT);
            self.always(&ATTRIBUTE_CALLS.concat(), SECCOMP_RET_USER_NOTIF);
            for request in FILE_REQUESTS {
                self.when(SYS_ioctl, &[Is(1, request as i32)], REFUSE);
            }
            // These two share btrfs's kind, and need a descriptor that may be written.
            for request in [FICLONE, FICLONERANGE] {
                self.when(SYS_ioctl, &[Is(1, request as i32)], SECCOMP_RET_ALLOW);
            }
            for kind in SUBVOLUME_REQUESTS {
                self.when(SYS_ioctl, &[Masked(1, 0xff00, kind)], REFUSE);
            }
            // The supervisor could no longer read its paths. The call reports success, since gpg and Chromium demand
            // that.
            self.when(SYS_prctl, &[Is(0, PR_SET_DUMPABLE)], SECCOMP_RET_ERRNO);
        }
    }

    /// What namespaces would have closed.
    fn without_namespaces(&mut self, landlock_abi: u32) {
        // Plain TCP only: no UDP, so no DNS, and no MPTCP, which Landlock does not see.
        for (family, protocol) in [(AF_INET, 0), (AF_INET, IPPROTO_TCP), (AF_INET6, 0), (AF_INET6, IPPROTO_TCP)] {
            self.when(SYS_socket, &[Is(0, family), socket_type_is(SOCK_STREAM), Is(2, protocol)], SECCOMP_RET_ALLOW);
        }
        // Fast Open connects without `connect`.
        for (call, flags) in [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)] {
            self.when(call, &[HasAny(flags, MSG_FASTOPEN)], REFUSE);
        }
        // Runtimes list the machine's addresses with this. Without a capability, it changes nothing.
        self.when(SYS_socket, &[Is(0, AF_NETLINK), Is(2, NETLINK_ROUTE)], SECCOMP_RET_ALLOW);
        // The supervisor's key is what keeps the server's ports private.
        for option in [TCP_MD5SIG, TCP_MD5SIG_EXT] {
            self.when(SYS_setsockopt, &[Is(1, IPPROTO_TCP), Is(2, option)], REFUSE);
        }
        // These would route a connection to the server's own port through another machine.
        for (level, option) in
            [(IPPROTO_IP, IP_OPTIONS), (IPPROTO_IPV6, IPV6_RTHDR), (IPPROTO_IPV6, IPV6_2292PKTOPTIONS)]
        {
            self.when(SYS_setsockopt, &[Is(1, level), Is(2, option)], REFUSE);
        }
        // Sharing a port with a service of the user's would take its connections away. The call reports success, since
        // libraries set this without needing it.
        self.when(SYS_setsockopt, &[Is(1, SOL_SOCKET), Is(2, SO_REUSEPORT)], SECCOMP_RET_ERRNO);
        // Landlock would refuse this way to a terminal's other end. On this error, programs open it by its name.
        self.when(SYS_ioctl, &[Is(1, TIOCGPTPEER as i32)], ABSENT);
        self.always(&[SYS_shmget, SYS_shmat, SYS_shmctl, SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl], REFUSE);
        self.always(&[SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_mq_open, SYS_mq_unlink], REFUSE);
        self.when(SYS_prlimit64, &[Is(0, 0)], SECCOMP_RET_ALLOW);
        self.always(&[SYS_prlimit64], REFUSE);
        if landlock_abi < 3 {
            self.always(&[SYS_truncate], REFUSE);
            // `O_TRUNC` empties a file even when it is not opened for writing, which is all that Landlock then checks.
            self.always(&[SYS_openat2], ABSENT);
            for ((call, flags), access) in OPENS.iter().flat_map(|open| [(*open, O_RDONLY), (*open, O_WRONLY | O_RDWR)])
            {
                self.when(call, &[Masked(flags, O_TRUNC | O_WRONLY | O_RDWR, O_TRUNC | access)], REFUSE);
            }
        }
        if landlock_abi < 6 {
            // Signals to the user's other processes, also by way of a descriptor's owner.
            const F_SETOWN_EX: i32 = 15;
            const OWNER_REQUESTS: [(c_long, i32); 4] =
                [(SYS_fcntl, F_SETOWN), (SYS_fcntl, F_SETOWN_EX), (SYS_ioctl, 0x8901), (SYS_ioctl, 0x8902)];
            self.always(&[SYS_kill, SYS_tgkill], SECCOMP_RET_USER_NOTIF);
            self.always(&[SYS_tkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_pidfd_send_signal], REFUSE);
            for (call, request) in OWNER_REQUESTS {
                self.when(call, &[Is(1, request)], REFUSE);
            }
        }
    }

    fn always(&mut self, calls: &[c_long], action: u32) {
        for &call in calls {
            self.when(call, &[], action);
        }
    }

    fn when(&mut self, call: c_long, tests: &[ArgumentTest], action: u32) {
        self.0.push((call, tests.into(), action));
    }

    fn compile(&self) -> Vec<sock_filter> {
        let instruction =
            |code: u32, k: u32, jt: usize, jf: usize| sock_filter { code: code as u16, k, jt: jt as u8, jf: jf as u8 };
        let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
        let unless =
            |comparison: u32, value: u32, skipped: usize| instruction(BPF_JMP | comparison | BPF_K, value, 0, skipped);
        let finish = |action: u32| instruction(BPF_RET | BPF_K, action, 0, 0);
        // Another architecture numbers its calls differently, so the rules would miss.
        let mut program = vec![
            load(4),
            instruction(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0),
            finish(ABSENT),
            load(0),
            // The x32 calls are among these.
            unless(BPF_JGE, FIRST_UNKNOWN, 1),
            finish(ABSENT),
        ];
        for (call, tests, action) in &self.0 {
            program.push(unless(BPF_JEQ, *call as u32, tests.len() * 3 + 1));
            for (position, test) in tests.iter().enumerate() {
                let (argument, mask, comparison, value) = match *test {
                    Is(argument, value) => (argument, u32::MAX, BPF_JEQ, value),
                    HasAny(argument, bits) => (argument, u32::MAX, BPF_JSET, bits),
                    Masked(argument, mask, value) => (argument, mask as u32, BPF_JEQ, value),
                };
                let rest = (tests.len() - position - 1) * 3 + 1;
                program.extend([
                    load(16 + 8 * argument),
                    instruction(BPF_ALU | BPF_AND | BPF_K, mask, 0, 0),
                    unless(comparison, value as u32, rest),
                ]);
            }
            program.push(finish(*action));
            program.extend((!tests.is_empty()).then(|| load(0)));
        }
        program.push(finish(SECCOMP_RET_ALLOW));
        program
    }
}
