"""An emulated Linux machine with a real NFS server, and two clients that share no cache.

It has no network card, and sees this machine's files read-only. The kernel and the NFS tools are
Debian's, unpacked into the user's cache so that no service starts here.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

KIT = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "troupe/nfs-guest"
PACKAGES = [
    "busybox-static",
    "libnfsidmap1",
    "libwrap0",
    "nfs-common",
    "nfs-kernel-server",
    "rpcbind",
]
MODULES = ["virtio_pci", "9pnet_virtio", "9p", "dummy", "nfsd", "nfsv3", "nfsv4"]
HOSTS = ["a", "b"]
EXPORT = Path("/run/export")  # The server's own folder.
SHARED = Path("/run/shared")  # Where each host has it.

INIT = """#!/busybox sh
set -e
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 root /root
for place in proc:proc sysfs:sys devtmpfs:dev tmpfs:run; do
  /busybox mount -t ${place%:*} none /root/${place#*:}
done
/busybox ip link set lo up
# Ranks on two hosts want an address other than loopback's. This one leads nowhere.
/busybox ifconfig dummy0 10.77.0.1 netmask 255.255.255.0 up
/busybox chroot /root /bin/sh $script || true
/busybox poweroff -f
"""


def run(*words: str | Path, **options: object) -> str:
    command = list(map(str, words))
    return str(subprocess.check_output(command, text=True, **options))  # type: ignore[call-overload]


def build_kit() -> None:
    shutil.rmtree(KIT, ignore_errors=True)
    tools, early = KIT / "tools", KIT / "early"
    for folder in (tools, early / "modules", early / "root"):
        folder.mkdir(parents=True)
    kernel = run("apt-cache", "show", "linux-image-amd64").split("Depends: ")[1].split()[0]
    run("apt-get", "download", "-qq", kernel, *PACKAGES, cwd=KIT, stderr=subprocess.DEVNULL)
    for package in KIT.glob("*.deb"):
        run("dpkg", "--extract", package, tools)
        package.unlink()

    version = kernel.removeprefix("linux-image-")
    run("depmod", "--basedir", tools, version)
    needed = run("modprobe", "-d", tools, "-S", version, "--show-depends", "--all", *MODULES)
    files = [line.split()[1] for line in needed.splitlines() if line.startswith("insmod")]
    for number, file in enumerate(dict.fromkeys(files)):
        shutil.copy(file, early / f"modules/{number:02}.ko")
    shutil.copy(tools / "bin/busybox", early)
    (early / "init").write_text(INIT)
    (early / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(early)) for path in sorted(early.rglob("*")))
    run(early / "busybox", "cpio", "-o", "-Hnewc", "-F", KIT / "initrd", input=names, cwd=early)


def boot(*command: str | Path) -> int:
    """Runs the command in the guest, and returns its exit status."""
    if not (KIT / "initrd").exists():
        build_kit()
    last_line = "exit status "
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(f"{shlex.join(map(str, command))}\necho {last_line}$?\n")
        script.flush()
        qemu = "qemu-system-x86_64 -accel tcg -cpu max -m 2048 -nic none -display none -no-reboot"
        words = [*qemu.split(), "-serial", "stdio", "-monitor", "none", "-initrd", f"{KIT}/initrd"]
        words += ["-kernel", str(next(KIT.glob("tools/boot/vmlinuz-*")))]
        words += ["-append", f"console=ttyS0 quiet panic=-1 mitigations=off script={script.name}"]
        words += ["-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on"]
        words[-1] += ",multidevs=remap"
        status = 1
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as guest:
            for raw in guest.stdout or []:
                line = raw.decode(errors="replace").rstrip()
                if line.startswith(last_line):
                    status = int(line.removeprefix(last_line))
                else:
                    print(line, file=sys.stderr, flush=True)
        return status


def serve(tools: Path, version: str) -> None:
    """In the guest: starts the server, and mounts it for each host with the default options."""
    for folder in (EXPORT, SHARED, "/run/tmp", "/run/rpcbind", "/dev/shm", "/dev/pts"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    shutil.copytree("/etc", "/run/etc", symlinks=True)
    run("mount", "--bind", "/run/etc", "/etc")
    for folder in (EXPORT, "/dev/shm", "/var/lib"):
        run("mount", "-t", "tmpfs", "none", folder)
    run("mount", "-t", "devpts", "none", "/dev/pts")
    run("mount", "-t", "nfsd", "none", "/proc/fs/nfsd")
    for name in ("sm", "sm.bak", "v4recovery"):
        Path("/var/lib/nfs", name).mkdir(parents=True)
    for name in ("etab", "rmtab"):
        Path("/var/lib/nfs", name).touch()
    Path("/etc/hosts").write_text(f"127.0.0.1 localhost {' '.join(HOSTS)}\n")
    with Path("/etc/passwd").open("a") as users:
        users.write("_rpc:x:990:65534::/run/rpcbind:/usr/sbin/nologin\n")
    run("hostname", "localhost")
    # A server that has just started grants no lock for a minute and a half.
    for setting in ("fs/nfsd/nfsv4gracetime", "sys/fs/nfs/nlm_grace_period"):
        Path("/proc", setting).write_text("10\n")

    environment = {
        "PATH": f"{tools}/sbin:{tools}/usr/sbin:/usr/bin",
        "LD_LIBRARY_PATH": f"{tools}/usr/lib/x86_64-linux-gnu",
    }
    commands = ["rpcbind", "rpc.statd --no-notify", "rpc.mountd", "rpc.nfsd 4"]
    commands.insert(0, f"exportfs -i -o rw,no_root_squash,insecure,fsid=0 127.0.0.1:{EXPORT}")
    # To the server, two mounts of one minor version would be one client, whose delegations it
    # does not recall for that client's own changes.
    for host, minor in zip(HOSTS, ["3", "3"] if version == "3" else ["4.2", "4.1"], strict=True):
        Path(f"/run/{host}").mkdir()
        source = EXPORT if version == "3" else "/"
        commands.append(f"mount.nfs 127.0.0.1:{source} /run/{host} -o vers={minor},nosharecache")
    for command in commands:
        subprocess.run(command.split(), env=environment, check=True)


def on_host(host: str) -> list[str]:
    """What to put before a command."""
    script = f'hostname {host} && mount --bind /run/{host} {SHARED} && cd {SHARED} && exec "$@"'
    return ["unshare", "--mount", "--uts", "sh", "-c", script, "-"]
