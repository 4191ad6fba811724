"""What checkpoints cost with 50,000 files and a node_modules of 30,000, and at ten times that."""

import contextlib
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

from harness import in_turns, seconds
from large_repository import git

STORES = ".local/share/agentjail/checkpoints"
DICE = random.Random(1)

CONFIGURE_AC = """
AC_INIT([bench], [1])
AC_PROG_CC
AC_CHECK_HEADERS([{headers}])
AC_CHECK_FUNCS([{functions}])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
"""
HEADERS = """assert ctype dirent dlfcn errno fcntl fenv float fnmatch glob grp iconv langinfo libgen
limits locale math netdb poll pthread pwd regex sched search semaphore setjmp signal spawn syslog
termios time utime wchar wctype wordexp absent"""
FUNCTIONS = """accept access alarm bind chdir chmod chown clock close connect dup dup2 execv execve
fchdir fchmod fcntl fork fstat fsync ftruncate getcwd getenv getgid getpid getuid isatty kill link
listen lseek lstat mkdir mkfifo mkstemp mmap munmap nanosleep nice open openat pause pipe poll pread
pwrite read readlink realpath rename rmdir select setenv setsid sigaction sleep socket stat symlink
sync time truncate umask uname unlink wait waitpid write absent"""
# As Automake does, it removes each file with a command of its own.
MAKEFILE_IN = """
OBJECTS = $(shell seq -f 'part%g.o' 1000)
objects:
\t@touch $(OBJECTS)
clean:
\t@for each in $(OBJECTS); do rm -f $$each; done
"""


def jail(setting, *command):
    return ["agentjail", "--set", f"jail.checkpoints={setting}", "--", *command]


def path_of(top, number):
    return Path(f"{top}/{number // 2000}/{number // 20}/file-{number}.js")


def write_files(top, count):
    """Each is different. Half are under a kilobyte, and a few have a hundred."""
    for number in range(count):
        path = path_of(top, number)
        if number % 20 == 0:
            path.parent.mkdir(parents=True)
        path.write_text(f"// {path}\n" + "let x = 1;\n" * int(DICE.lognormvariate(4.5, 1.2)))


def fill(files):
    git("init")
    write_files("src", files)
    write_files("node_modules", files * 3 // 5)
    Path(".gitignore").write_text("node_modules\n")
    # Git reads again each file that is as new as its index.
    time.sleep(1)
    # The objects go straight into packs. That takes quadratic time, so it is done in batches.
    tops = sorted(Path("src").iterdir())
    for start in range(0, len(tops), 10):
        git("-c", "core.bigFileThreshold=1", "add", ".gitignore", *tops[start:start + 10])
    git("commit", "-qm", "all")
    git("repack", "-adq", "--window=0")
    os.sync()


def edit(files):
    paths = [path_of("src", number) for number in DICE.sample(range(files), 10)]
    for path in paths:
        with path.open("a") as file:
            file.write("edited();\n")
    return paths


def seconds_to_start(setting):
    """Until the command runs, so that the checkpoint at the end does not count."""
    start = time.time()
    return float(subprocess.check_output(jail(setting, "date", "+%s.%N"))) - start


def forget():
    shutil.rmtree(Path.home() / STORES, ignore_errors=True)
    os.sync()


def disk():
    return sum(path.lstat().st_blocks * 512 for path in (Path.home() / STORES).rglob("*"))


def first(name):
    """The seconds that the first start takes, or a copy of what it saves."""
    forget()
    if name != "copy":
        return seconds_to_start(name)
    copy = Path.home() / "copy"
    copy.mkdir()
    taken = seconds(["cp", "-a", ".git", ".gitignore", "src", str(copy)])
    shutil.rmtree(copy)
    return taken


def peak_megabytes(command):
    """Of the largest process. time(1) reports it, since here Python's size would count."""
    report = subprocess.run(["time", "-f", "%M", *command], check=True, stderr=subprocess.PIPE)
    return int(report.stderr.split()[-1]) / 1024


def compare_with_status(name, prepare):
    def measure(contender):
        prepare()
        if contender == "git":
            return seconds(["sh", "-c", "exec git status >/dev/null"])
        return seconds_to_start(contender)

    on, off, status = in_turns(measure, ["on", "off", "git"], 9)
    print(f"  {name}: {(on - off) * 1000:.0f} ms, git status {status * 1000:.0f} ms: "
          f"{(on - off) / status:.2f} times")


def measure_size(files):
    print(f"checkpoints of {files} files:")
    fill(files)
    on, off, copy = in_turns(first, ["on", "off", "copy"], 1)
    print(f"  the first: {on - off:.2f} s, cp -a {copy:.2f} s: {(on - off) / copy:.2f} times")

    forget()
    print(f"  memory for the first: {peak_megabytes(jail('on', 'true')):.0f} MB")
    one = disk()
    for number in range(19):
        edited = edit(files)
        if number % 2 == 0:
            git("add", *edited)
        seconds(jail("on", "true"))
    print(f"  disk: {one / 1e6:.0f} MB for one; twenty, with edits, take {disk() / one:.3f} times")

    git("commit", "-qam", "edits")
    time.sleep(3)  # A checkpoint reads again what has changed in the last two seconds.
    compare_with_status("a start with no change", lambda: None)
    compare_with_status("after 10 edits", lambda: edit(files))
    compare_with_status("after 10 edits and git add", lambda: git("add", *edit(files)))


def seconds_to_configure(setting):
    """Timed in the jail, since the start and the end have figures of their own."""
    script = "date +%s.%N; ./configure -q; make -s objects; make -s clean; date +%s.%N"
    start, end = subprocess.check_output(jail(setting, "sh", "-ec", script)).split()
    return float(end) - float(start)


def measure_configure():
    headers = " ".join(f"{name}.h" for name in HEADERS.split())
    Path("configure.ac").write_text(CONFIGURE_AC.format(headers=headers, functions=FUNCTIONS))
    Path("Makefile.in").write_text(MAKEFILE_IN)
    subprocess.run(["autoconf"], check=True)
    on, off = in_turns(seconds_to_configure, ["on", "off"], 7)
    print(f"  ./configure && make clean: {on:.2f} s, {off:.2f} s without: {on / off:.2f} times")


def main():
    for files in (50_000, 500_000):
        path = Path.home() / "checkpointed"
        path.mkdir()
        with contextlib.chdir(path):
            measure_size(files)
            if files == 50_000:
                measure_configure()
        shutil.rmtree(path)
        forget()
