"""Pipes as standard streams. A run and an exec both relay them."""

import fcntl
import os
import select
import shlex

import pytest

from rig.laptop import UID, wait_for
from rig.user import ok


@pytest.fixture(params=["namespaces", "landlock only", "exec"])
def jail(request, user):
    """The words that run a command in a jail."""
    if request.param == "exec":
        ok(user.agentjail("start"))
        yield "agentjail exec --"
        ok(user.agentjail("stop"))
    else:
        yield "agentjail --" if request.param == "namespaces" else \
            "agentjail -q --set=jail.namespaces=off --"


def make_pipe(owner=UID):
    """A run relays only a pipe that its user could open anew."""
    reader, writer = os.pipe()
    os.fchown(reader, owner, -1)
    return open(reader), open(writer, "w")


@pytest.mark.parametrize("pipe", ["exec < <(echo hi)", "mkfifo in; echo hi >in & exec <in; wait"],
                         ids=["plain", "named"])
def test_the_jail_cannot_write_to_the_pipe_that_its_caller_reads(user, jail, pipe):
    text = f"""set -e; rm -f in; {pipe}; until read -t0; do :; done
               %s sh -c 'echo injected >/proc/self/fd/0; true'; cat"""
    assert ok(user.free(text % jail)) == "hi\n"
    assert sorted(ok(user.free(text % "")).split()) == ["hi", "injected"]


@pytest.mark.parametrize("stream", [1, 2])
@pytest.mark.parametrize("pipe", ["exec 3<> <(:)", "mkfifo out; exec 3<>out"],
                         ids=["plain", "named"])
def test_the_jail_cannot_read_what_others_wrote_to_its_output(user, jail, pipe, stream):
    text = f"""rm -f out taken; {pipe}; echo private >&3
               %s sh -c 'dd if=/proc/$$/fd/{stream} of=taken iflag=nonblock status=noxfer; true' \\
                   {stream}>/dev/fd/3 3>&-; cat taken || echo no file"""
    assert user.free(text % jail).stdout == ""
    assert user.free(text % "").stdout == "private\n"


def test_unread_input_is_left_for_the_next_reader(user, jail):
    text = """seq 200000 | {{ {0} true; {0} head -c 300001 | cksum; read a; echo $a
                              {0} sh -c 'read a </dev/stdin; echo $a'; cksum; }}"""
    assert ok(user.free(text.format(jail))) == ok(user.free(text.format("")))


def test_lines_of_jails_that_share_a_pipe_stay_whole(user, jail):
    write = user.python("import os, sys\n"
                        "for _ in range(3000): os.write(1, sys.argv[1].encode() * 99 + b'\\n')")
    counts = ok(user.free(f"({jail} {write} a & {jail} {write} b; wait) | sort | uniq -c"))
    assert counts.split() == ["3000", "a" * 99, "3000", "b" * 99]


def test_closing_one_end_reaches_the_other_while_nothing_is_written(user, jail):
    wait = user.python("import os, select\n"
                       "os.close(0); print('closed', flush=True)\n"
                       "waits = select.poll(); waits.register(1, 0); waits.poll(); os._exit(7)")
    (stdin, feed), (result, stdout) = make_pipe(), make_pipe()
    process = user.start(*shlex.split(f"{jail} {wait}"), stdin=stdin, stdout=stdout)
    stdin.close()
    stdout.close()
    with feed, result:
        assert result.readline() == "closed\n"
        waits = select.poll()
        waits.register(feed, 0)
        wait_for(lambda: waits.poll(0))
    assert process.wait() == 7


def test_what_the_command_could_write_waits_for_no_reader(user, jail):
    reader, writer = make_pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    with reader:
        with writer:
            ok(user.free(f"{jail} head -c 60000 /dev/zero", stdout=writer))
        assert len(reader.read()) == 60000


@pytest.mark.parametrize("owner", [UID, 0], ids=["own pipe", "another user's pipe"])
def test_the_time_limit_holds_while_the_reader_stalls(user, jail, owner):
    reader, writer = make_pipe(owner)
    with reader, writer:
        assert user.free(f"{jail[:-2]} --timeout=1s -- yes", stdout=writer).returncode == 124


def test_a_file_is_not_relayed_in_a_run(user):
    user.write(user.project / "file", "0123456789")
    seek = user.python("import os; print(os.pread(0, 3, 7))")
    assert ok(user.free(f"agentjail -- {seek} <file")) == "b'789'\n"
