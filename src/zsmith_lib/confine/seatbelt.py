"""Confinement on macOS, by `sandbox-exec`."""

from __future__ import annotations

from ..system.process import Launch
from .policy import Policy

# All is denied but what follows. Of two rules that fit, the later one wins.
_SEATBELT_BASE = r"""(version 1)
(deny default)
; Running programs, and knowing of those in this sandbox alone.
(allow process-fork process-exec)
(allow process-info* signal (target same-sandbox))
; Reading files, settings, and facts about the machine. Other programs' arguments may hold keys.
(allow file-read* user-preference-read mach-host* sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow sysctl-write (sysctl-name "kern.grade_cputype")) ; how Java asks for the CPU's type
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow ipc-posix-sem)
; OpenMP registers itself in shared memory, and aborts if it cannot.
(allow ipc-posix-shm-read-data ipc-posix-shm-write-create ipc-posix-shm-write-unlink
  (ipc-posix-name-regex #"^/__KMP_REGISTERED_LIB_[0-9_]+$"))
; F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file that is open only for reading.
(deny system-fcntl (fcntl-command 80 110))
; The services that name users and groups, and the user's temporary folder.
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper"))
(allow file-write-data file-ioctl (regex #"^/dev/(null|zero|tty|fd/[0-9]+)$"))
; Terminals that the command has opened itself.
(allow pseudo-tty)
(allow file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
; Apple's mktemp ignores TMPDIR.
(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/tmp\."))"""
# Its terminal is opened later, so it cannot be named.
_SEATBELT_TERMINAL = '(allow file-write-data file-ioctl (regex #"^/dev/ttys[0-9]+$"))'
_SEATBELT_NETWORK = """(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
; Looking names up, and checking certificates.
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.networkd")
  (global-name "com.apple.SecurityServer")
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.ocspd"))"""
_SEATBELT_DISPLAY = "(allow mach-lookup iokit-open iokit-get-properties ipc-posix-shm)"
_SEATBELT_ACCESS = {
    "write": "(allow file-read-data file-write* {0})",
    "read": "(allow file-read-data {0}) (deny file-write* {0})",
    "hide": "(deny file-read-data file-write* {0})",
}


def under_seatbelt(launch: Launch, policy: Policy) -> Launch:
    """Return a launch that runs the same command under `sandbox-exec`.

    Paths go in as parameters, so that no name can be read as a rule.
    """
    parameters: list[str] = []

    def parameter(path: str) -> str:
        """Define a parameter for a path, and return how a rule refers to it."""
        name = f"P{len(parameters) // 2}"  # each takes two arguments
        parameters.extend(["-D", f"{name}={path}"])
        return f'(param "{name}")'

    rules = [_SEATBELT_BASE]
    if launch.on_terminal:
        rules.append(_SEATBELT_TERMINAL)
    if policy.network:
        rules.append(_SEATBELT_NETWORK)
    if policy.display:
        rules.append(_SEATBELT_DISPLAY)
    for path, access in policy.in_order():
        rules.append(_SEATBELT_ACCESS[access].format(f"(subpath {parameter(path)})"))
    for folder in policy.folders_that_must_stay():
        rules.append(f"(deny file-write-unlink (literal {parameter(folder)}))")
    command = ["/usr/bin/sandbox-exec", *parameters, "-p", "\n".join(rules), "--", *launch.command]
    return launch._replace(command=command)
