"""Uses one part of the system and prints what happened. The tests run it directly and inside a sandbox."""

import contextlib
import fcntl
import getpass
import multiprocessing
import os
import pty
import socket
import subprocess
import sys
import tempfile
import termios
import threading
import time
from multiprocessing import shared_memory


def terminal() -> str:
    """Talks to a shell on a terminal of its own, which the shell also opens by both of its names."""
    child, master = pty.fork()
    if child == 0:
        os.execvp(
            "sh", ["sh", "-c", 'stty -echo rows 7; echo ready >/dev/tty; read word; echo "$word" >"$(tty)"; stty size']
        )
    shown = b""
    with contextlib.suppress(OSError):
        while b"\n" not in shown:
            shown += os.read(master, 99)
        os.write(master, b"typed\n")
        while more := os.read(master, 99):
            shown += more
    return repr(shown)


def open_terminal(path: str) -> None:
    os.write(os.open(path, os.O_RDWR | os.O_NOCTTY), b"planted")


def closed_terminal() -> str:
    """Makes a terminal and closes it, so that its name is free for another."""
    master, other = pty.openpty()
    name = os.ttyname(other)
    os.close(master)
    os.close(other)
    return name


def hoard_terminals() -> int:
    count = 0
    with contextlib.suppress(OSError):
        while count < 200:
            os.open("/dev/ptmx", os.O_RDWR | os.O_NOCTTY)
            count += 1
    return count


def type_into_terminal() -> None:
    fcntl.ioctl(pty.openpty()[1], termios.TIOCSTI, b"x")


def workers() -> object:
    """Needs semaphores, shared memory and a unix socket in the temporary folder."""
    with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
        memory = shared_memory.SharedMemory(create=True, size=4)
        memory.buf[:4] = b"seen"
        again = shared_memory.SharedMemory(memory.name)
        shared = manager.list([bytes(again.buf[:4])])
        memory.unlink()
        return pool.map(abs, [-1, -2]), list(shared)


def facts() -> object:
    """Those of the machine, and those of a child, which is not the process that the sandbox started."""
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    with open(f"/proc/{child.pid}/status") as status, open("/sys/devices/system/cpu/online") as processors:
        seen = status.read().split()[0], os.listdir(f"/proc/{child.pid}/task") == [str(child.pid)], processors.read()
    child.communicate()
    has_own_name = bool(socket.gethostbyname(socket.gethostname()))
    return seen, getpass.getuser(), len(os.getloadavg()), socket.if_nameindex()[0], has_own_name


def own_ports() -> object:
    """Listens in each usual way, and connects with and without waiting."""
    heard = []
    for bound, called in [
        ("127.0.0.1", "localhost"),
        ("0.0.0.0", "127.0.0.1"),
        ("::", "127.0.0.1"),
        ("::1", "::1"),
    ]:
        family = socket.AF_INET6 if ":" in bound else socket.AF_INET
        with socket.create_server((bound, 0), family=family, dualstack_ipv6=bound == "::", reuse_port=True) as listener:
            for timeout in (None, 30):
                with socket.create_connection((called, listener.getsockname()[1]), timeout) as way:
                    way.sendall(b"hello")
                    accepted, peer = listener.accept()
                    heard.append((peer[0], accepted.recv(9)))
    return heard


def full_queue() -> int:
    """Connects more often than a listener queues, while its thread needs a file before each `accept`."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/own")
        listener.listen(0)

        def accept() -> None:
            for _ in range(4):
                time.sleep(0.02)
                os.close(os.open(os.devnull, os.O_RDONLY))
                listener.accept()

        accepting = threading.Thread(target=accept)
        accepting.start()
        failures = sum(socket.socket(socket.AF_UNIX).connect_ex(f"{folder}/own") for _ in range(4))
        accepting.join()
        return failures


def listen_on_abstract_name(name: str) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{name}")
    listener.listen()


def remove_key() -> None:
    """Tries to take away the key that keeps a port private."""
    request = bytearray(216)
    request[:2], request[128] = socket.AF_INET.to_bytes(2, sys.byteorder), 1
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, 32, request)


def set_route() -> None:
    """Sets only padding, where a hostile server would name another machine to route through."""
    socket.socket().setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, bytes([1, 1, 1, 0]))


def bring_home(call: str, path: str) -> None:
    getattr(os, call)(os.path.expanduser(path), os.path.join(tempfile.gettempdir(), "brought"))


def share_port(port: str) -> None:
    socket.create_server(("127.0.0.1", int(port)), reuse_port=True)


def closed_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
        return port


def connection_time() -> float:
    """The microseconds that it takes to connect to a port of its own, pass a byte each way, and close."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, start = listener.getsockname(), time.perf_counter()
        for _ in range(1000):
            with socket.socket() as way:
                way.connect(address)
                with listener.accept()[0] as accepted:
                    way.send(b"?")
                    accepted.send(accepted.recv(1))
                    way.recv(1)
        return (time.perf_counter() - start) * 1000


def transfer_time() -> float:
    """The microseconds that a megabyte takes through such a connection."""
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as way:
        accepted, piece, start = listener.accept()[0], bytes(1 << 15), time.perf_counter()
        for _ in range(32 * 50):
            way.sendall(piece)
            accepted.recv(len(piece), socket.MSG_WAITALL)
        return (time.perf_counter() - start) * 1e6 / 50


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
