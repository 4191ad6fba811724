agentjail(1)

# NAME

agentjail - run a coding agent confined to its project

# SYNOPSIS

*agentjail* [_OPTION_...] _PROFILE_ [_ARG_...]++
*agentjail* [_OPTION_...] *--* _COMMAND_ [_ARG_...]++
*agentjail* _SUBCOMMAND_ [_OPTION_...] [_ARG_...]

# DESCRIPTION

The command can change the project and read the system. It has a private home,
private temporary directories and a minimal environment, and it reaches only the
hosts that a rule allows. No root is needed. If a wall cannot be built, the
command does not start.

A write beside the project, as to _../lib_, fails. What the command leaves in its
private home, other than dot files and caches, is kept, and the summary at the
end says where. So is a file that it moves to _/tmp_. Processes that outlive the
command are ended, and the summary names them.

An agent's run takes checkpoints of the project, so *undo* can take back whatever
it has done there. The summary says if the run has destroyed something that git
cannot bring back.

*agentjail claude*, *codex*, *gemini* and *opencode* run those agents, and
*agentjail shell* your shell. Everything after _PROFILE_ or *--* belongs to the
command. Profiles are described in *agentjail-profile*(5). Each also answers to
its command's name, as *claude-code* does to *claude*; a built-in one comes first.

The project is the nearest directory, from the working directory up, that holds
_.agentjail.ini_ or _.git_. Without one, it is the working directory. The search
stops before it reaches your home or a shared directory such as _/tmp_. Your
home, and any directory above it, cannot be a project. If an earlier jail could
have planted the _.git_, or a symbolic link that leads to it, agentjail asks you
once to name the project with *-C*.

A project's _.agentjail.ini_ has no effect until you have trusted its exact
content and that of the files it includes. At a terminal, agentjail shows what
the file grants and asks you. Without a terminal it exits 125. You are asked
again when a trusted file changes or is removed, unless you have trusted that
version before and it grants no more than the newest. The run then starts by
saying what differs from the last one. A directory whose trusted file is gone stays the project until you agree to that.

A run in which nothing was refused prints nothing. Otherwise it ends with a
summary of the refused hosts and commands and of the limits reached, each with
the line or option that would allow it. What has since been allowed is left to
*log*, and hidden files are named only once. The kernel does not report refused
files; ask *why*, or use *learn*.

# OPTIONS

Paths are relative to the working directory, which *-C* changes first. A path
that does not exist is an error, unless it is to be protected or watched.

*-p*, *--profile* _NAME_|_FILE_
	Add a profile; a file if it contains a slash. Repeatable.

*-C*, *--project* _DIR_
	The project, and the working directory. If _DIR_ is part of a larger git
	checkout, the jail also gets that repository, and reads its tracked files.

*--read* _PATH_, *--write* _PATH_
	Let the jail read, or also change, _PATH_. In an agent's jail, the untracked
	_.env_ files and keys of a git checkout stay covered, unless _PATH_ names one.

*--hide* _PATH_
	Hide _PATH_ and all beneath it, whatever else grants it.

*--allow* _DEST_
	Allow a host, as in _example.org_, _\*.example.org_, _github.com:22_,
	_localhost:5432_ or _192.0.2.0/24_. No port means 443 and 80.

*--deny* _DEST_
	Deny it, whatever else allows it.

*--net* none|allowlist|host
	No network, the allowlist (the default), or the host's own, unfiltered.

*--publish* [_HOST_PORT_:]_PORT_
	Put a server in the jail on the host's loopback. Without _HOST_PORT_, a port
	that is taken moves to a free one. A _HOST_PORT_ of 0 picks a free one.

*--env* _NAME_[=_VALUE_]
	Pass a variable in, or set it.

*--memory* _SIZE_, *--cpus* _N_, *--tasks* _N_
	Limit the whole jail's memory (512M, 8G, 75%), CPU time, or processes and
	threads. See *[limits]* in *agentjail-profile*(5).

*--timeout* _TIME_
	After _TIME_ (90s, 10m, 2h), send the jail SIGTERM, and 3 seconds later
	SIGKILL.

*--ephemeral*
	Use a fresh home, which no later run sees.

*--review*
	Keep the jail's changes to the project in an overlay, until *apply* or
	*discard*. The next *--review* run in the project sees those changes.

*--set* _SECTION_._KEY_=_VALUE_
	Any profile line: *--set jail.scratch=disk*.

*--no-ask*
	Answer every *ask* with no.

*--no-project-profile*
	Ignore _.agentjail.ini_.

*--name* _NAME_
	Name the run. Questions and *ps* show the name, and it serves as a _RUN_. It
	has up to 64 letters, digits, "-", "\_" and ".". Two running jails cannot
	share one.

*-q*, *--quiet*
	No summary. Errors and warnings are still printed.

*--json*
	With a subcommand that prints data: print JSON. A list has one object a line.

*-h*, *--help*, *--version*
	Print the usage, or a subcommand's own; or the version.

# SUBCOMMANDS

If a profile has the name of a subcommand, the subcommand is meant. Output is
coloured on a terminal, unless *NO_COLOR* is set.

_RUN_ is a run's id, its name, or a unique prefix of its id. A name means the
latest run that had it. The default is this project's only running jail, or else
its latest run. If several run in the project, the subcommand lists them and
exits 125.

*run* [_OPTION_...] _PROFILE_ [_ARG_...]
	Run a profile, even one that has the name of a subcommand.

*explain* [_OPTION_...] [_PROFILE_]
	The policy that a run would enforce, each rule with its file and line. What
	agentjail adds by itself is shown in comments. It prints the warnings that the
	run would print, and exits 125 if the run would be refused. It does not run a
	secret's command.

	It lists each secret that the jail has a placeholder for, where the value
	comes from and where it may go, and each secret that is skipped for lack of
	a value. In JSON, *secrets* holds objects with *name*, *source*
	(*environment*, *command*, *file* or *none*), *hosts* and, if there is one,
	*command* or *file*.

*why* [_OPTION_...] *read*|*write* _PATH_, *connect* _HOST_:_PORT_, *run* _COMMAND_..., *paste*
	Print the verdict and its rule, without doing the action. It exits 0 for
	allow, 1 for deny and 2 for ask. The answer is about your own file, even
	where the jail has a private file at the same path. Add *-p claude-code* to
	ask about that profile.

	In a jail, *why* and *explain* answer for that jail, as it was started.

*profiles* [_NAME_]
	List the profiles, or print one.

*help* [_SUBCOMMAND_]
	The same as *--help*.

*doctor*
	Try each wall on this machine, and name the cure for a missing one. It exits
	1 if any is missing. It also says which gate a run would use, and how each
	limit would be enforced. *--json* adds the versions, for a bug report.

*init*
	Write and trust a _.agentjail.ini_ for the toolchains of all packages. Your package
	managers are run, confined and away from the project, to learn which
	registries you use.

*trust* [*--yes*|*--revoke*|*--worktree*]
	Show what the project's file grants, and what has changed since you trusted
	it, and ask. *--yes* agrees without asking. *--revoke* drops your trust in
	every version. A repository's worktrees share trust in the same bytes, and
	*--revoke* holds for them all. *--worktree* confirms that a directory that a
	jail could have made really is a worktree of its repository.

*learn* [*--save*] [_OPTION_...] *--* _COMMAND_...
	Run the command, or a profile, in its usual jail, and print the profile
	lines that would allow what was refused. Secrets get only a warning. The
	command's output goes to standard error. *--save* adds the lines to
	_.agentjail.ini_, which must then be trusted. With *--json* each has
	*section*, *subject*, *programs*, and either *verdict* and *line*, or
	*warning*.

*grant* [*--run* _RUN_] [*--always*] _OPTION_...
	Widen a running jail, and return once that is in force. _OPTION_ is *--read*,
	*--write*, *--allow*, *--publish*, or *--set* for *network*, *secrets*,
	*http*, *commands* or *services*. What a start would refuse exits 125, and
	nothing is granted. *--always* also keeps the grant for this repository, and
	needs no running jail. A suspended jail takes the grant as it continues.

*revoke* [*--run* _RUN_] _OPTION_...
	Take back a grant, an option of the start or an answer, from the running jail
	and from what is kept. Open connections are cut.

*request* [*--reason* _TEXT_] _OPTION_...
	In a jail: ask the user for each of these grants, and wait. Exits 0 if they
	are now in force, and 1 if not.

*watch*
	Answer the questions of all jails in this terminal, each with one key.

*pending*
	The open questions. With *--json* each has *id*, *run*, *kind* (*connect*,
	*command*, *service*, *publish*, *grant* or *change*), *subject*, *program*, *project*, *time* and
	perhaps *detail* and *name*. *askers* has the *run*, *name*, *program* and
	*project* of each jail that asks: those of one repository share a question
	about a connection or a grant. An _ID_ covers the jails listed with it, and
	none that asks later.

*approve* [*--once*|*--always*] _ID_, *deny* [*--always*] _ID_
	Answer a question for the rest of its run. *--once* lets through only what
	is waiting, and is not for a grant. *--always* is remembered for this project
	and its other worktrees, even those whose jails are running.

*start* [_OPTION_...] [_PROFILE_ [_ARG_...] | *--* _COMMAND_...]
	Start a jail that needs no terminal, print its id once the walls stand, and
	return. The command gets a terminal of its own, whose last 1 to 2 MiB of
	output are recorded. Its questions wait until they are answered, unless you
	have set *ask* or *ask-timeout*, or give *--no-ask*. With no command, the
	jail waits for *exec* until *stop*, and its questions are those of any run.
	*--json* gives what *ps* does, without the measurements.

*exec* [*--run* _RUN_] [*--env* _NAME_[=_VALUE_]] [*--timeout* _TIME_] [*--* _COMMAND_...]
	Run a command, by default *$SHELL*, in a running jail, with that jail's walls,
	limits and environment. It starts in this directory if the jail shows it.
	Terminal, signals and status are as for a run, but Ctrl-Z and *--timeout*
	affect only this command. Other streams are relayed through pipes. What it
	leaves in the background runs until the jail ends. If the run ends first,
	*exec* exits 125. *--json* gives *status*, *stdout* and *stderr* (the first 8
	MiB of each), *truncated*, *timed_out*, and perhaps *signal* and *error*.

*attach* [_RUN_]
	Connect this terminal to a started jail's command, and redraw its screen.
	Ctrl-\\ detaches. If the command ends, *attach* goes on as *wait* does.

*wait* [_RUN_]
	Wait for a run's end, print its summary, and exit with its status, or with
	128 plus the number of the signal that killed the command. Meanwhile it names
	the run's open questions. It works after the end too. *--json* gives what
	*ps --all* does, with *review* (whether changes wait for *apply*) and
	*summary* (objects with *kind*, *text* and perhaps *cure*).

*ps* [*--all*]
	The running jails: each one's name, published ports and branch, the memory
	and tasks of its processes, and their use of one CPU over a fifth of a
	second. Unsettled reviews follow, and with *--all* the ended runs, the newest
	first, each with the branch on which it started.

	With *--json*, *state* is *running*, *review* or *ended*. A run has *run*,
	*time*, *project*, *profile* and *ports* (objects with *host* and *jail*), and
	any *name*, *program* and *branch*. A running one has *pid*, *memory* (in
	bytes), *tasks* and *cpu_percent*. An ended one has *status* and the time
	*ended*, unless its agentjail process was killed.

*stop* [_RUN_]
	Send a jail SIGTERM, and 3 seconds later SIGKILL, and wait for its end. For a
	started jail, print the summary. *--json* gives what *wait* does.

*log* [*-f*|*--output*] [_RUN_]
	The audit log, and then the run's whole summary. *-f* follows the log until
	the run ends. *--json* gives only the log. If a run cannot show its summary,
	as when its terminal is closed or nobody has waited for a started jail, the
	project's next run prints it once. *--output* prints instead what is recorded
	of a started jail's output.

*checkpoints*
	The project's checkpoints, the newest first, and what they leave out. A
	_CHECKPOINT_ is an id from this list, or a unique prefix. With *--json* each
	has *id*, *time*, *run* and *reason*. One that holds only some paths has them
	in *only*, and the start of the latest run has *left_out*.

*diff* [*--since* _CHECKPOINT_] [*--stat*] [*--run* _RUN_] [_PATH_...]
	What is under review, as a patch for *git apply*: new commits, then watched
	files, then the others. With no review, what has changed since the latest
	run began, or since _RUN_ began, or since _CHECKPOINT_. Ignored files are
	only counted, and named if deleted or overwritten, unless a _PATH_ names
	them. *--json* gives *files* (each with *path*, *change*, *old_mode*,
	*new_mode*, *watched*, *binary*, *added* and *removed*), *ignored*,
	*ignored_losses*, *staged*, *refs*, *commits*, *git_files*, *left_out* and
	*conflicts*, with the *run*, the *project* and any *checkpoint*. Where some
	commits are not shown, *commits_incomplete* says why.

*apply* [*--force*] [*--run* _RUN_] [_PATH_...]
	Copy the review's changes to the project. Git hooks, harmful git settings,
	devices and setuid bits are left out. If you have changed the same file, or
	the repository's HEAD, *apply* names the conflict, changes nothing and exits
	125. *--force* applies anyway, and keeps your versions as a backup. Commits
	with a forged or missing object are always refused. If *apply* is
	interrupted, run it again. It takes a checkpoint first, for *undo*.

*discard* [*--force*] [*--run* _RUN_] [_PATH_...]
	Drop the review's changes, or those at or beneath each _PATH_. What an
	interrupted *apply* has written is taken back first. *--force* drops the
	review even if that fails.

*undo* [*--to* _CHECKPOINT_] [*--force*] [_PATH_...]
	Put the project, or those paths, back as at the start of the latest run, or as
	at that checkpoint: files, modes and links, and git's index, refs, stash and
	reflogs. An *apply* counts as a run. It takes a checkpoint first, and prints
	how to go back. What you have changed since the run ended is left alone and
	named, with status 1, unless you give *--force*. What checkpoints leave out,
	and the work in the repository's other worktrees, stays as it is. From a
	checkpoint that was taken during a run, the jail's hooks, harmful git settings
	and watched files are restored only if a _PATH_ names them, with *--force*.
	While a jail runs in the project, it needs a _PATH_. If *undo* is interrupted,
	run it again.

*restore* [*--quarantined*] [*--run* _RUN_] [_PATH_...]
	Undo a run's changes to watched files, or with *--quarantined* put in place
	the changes that wait for your yes. The default is this project's latest run that has any.
	The files that it replaces are saved.

*clean* [*--homes*] [*--checkpoints*]
	Remove what killed runs left, and logs older than 30 days; runs do that by
	themselves too. Also remove the checkpoints of a project that no longer
	exists, 30 days after its last one.
	*--homes* also removes this project's kept homes, and those of worktrees
	that git has removed. Any other project that is gone is only named, since it
	may have moved; give its path to *-C* to remove its homes. *--checkpoints* also
	removes this project's checkpoints, which *undo* and *restore* need, and those of its
	deleted worktrees; it is refused while a jail runs. Reviews,
	backups, files in quarantine, those that *restore* replaced and those kept
	from an ephemeral home are never removed.

*setup* [*--undo*]
	As root, and again after each upgrade: give _agentjail-attach_ the file
	capabilities CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON, which the optional eBPF
	gate needs. Where AppArmor can restrict user namespaces, also install the
	profile that permits them. Without root it only says what it would change. It refuses an
	installation that anyone but root can change.

# QUESTIONS

Where a rule says *ask*, the connection, command or link waits, and the rest of the
jail goes on. The question goes to a desktop notification, to *watch* and to
*pending*. The first answer wins, and withdraws it everywhere. It never goes to
the jail's own terminal, on which the agent can draw.

One question comes after the jail has ended: whether to keep its changes to
files that programs outside would run, such as hooks. That one is asked on the
terminal, if the run has one. No answer to it is remembered.

Only pressing a button means yes. No answer within *ask-timeout* means no.
Closing the notification, or having no desktop, also means no, unless *watch* is
running or the profile has *ask = wait*. Over SSH, run *watch* in a second
terminal. If your desktop shows no buttons, use its menu (*dunstctl context*) or
the *approve* command that the notification quotes.

A yes grants one host and port, links to one host, or every command that the
rule matches. Identical questions are asked once. At most 8 are open at once, 4
of them about ports of your localhost. After a burst of 20, one more is allowed
every 5 seconds. The rest are refused.

An answer given with *--always* is saved as a profile line, which later runs use
in place of the *ask*. *explain* shows each with its file, which you may edit.

# TERMINAL AND SIGNALS

The jail has a terminal of its own, relayed to yours. Size, modes, Ctrl-C,
Ctrl-Z, *fg* and *bg* work as usual, and Ctrl-Z stops every process in the jail.
In a pipeline the keyboard is left to the other commands until the jail reads it
or changes its modes. As under *ssh*(1), keys that the command has not read when
it ends are lost, and another program's output may land in the middle of the
command's lines. If none of the three streams is a terminal, there is no
_/dev/tty_.

Escape codes that read the clipboard or control the terminal program are
dropped. A write to the clipboard (OSC 52) passes only within two seconds of a
key press or a click. Output to a pipe or a file is not filtered.

A standard stream that is a pipe is relayed, so that the jail can use it in only
one direction. Input that the command does not read is left for the next reader.

SIGHUP, SIGINT, SIGQUIT, SIGTERM and SIGTSTP go to the command's process group,
and SIGUSR1 and SIGUSR2 to the command alone. When the command ends, every
process that it started is killed. No descriptor is inherited but the three
streams, and a stream that is a directory or a network socket is refused.

# EXIT STATUS

[[ the command's own
:[ If a signal killed it, agentjail dies of the same one.
|  124
:  The time limit.
|  125
:  agentjail refused or failed.
|  126, 127
:  The command cannot be run, or is not found.

# ENVIRONMENT

In the jail, *AGENTJAIL* holds the run's id. *HOME* keeps its value, *TMPDIR* is
_/tmp_ and *XDG_RUNTIME_DIR* is _/run/user/UID_; all three are private. If
agentjail is not on *PATH*, its directory is added, and the jail sees no other
program there. *BROWSER* and the first directory of *PATH* lead to the jail's
*xdg-open*. An interactive bash, zsh, fish or sh also gets *AGENTJAIL_PROMPT*,
which is _(jail)_ or _(jail:NAME)_ and a space. Its prompt begins with that.

On the host, *HTTPS_PROXY*, *HTTP_PROXY* and *NO_PROXY* (or their lower-case
forms, which win) apply to the jail's allowed connections, and are not passed
in. TLS and plain HTTP go through the proxy, which must be an _http://_ one with
at most a Basic login; other protocols go direct. Variables that name a
certificate authority, such as *SSL_CERT_FILE*, are passed in, and their files
are readable.

# FILES

No rule can give a jail access to these.

_$XDG_CONFIG_HOME/agentjail/_
	_config.ini_, which applies to every run, and _profiles/NAME.ini_.

_$XDG_DATA_HOME/agentjail/_
	_trust/_ has a file for each project, and _answers/_ and _grants/_ for each
	repository, besides _answers/all-projects.ini_. A damaged one is reported, grants nothing, and is left for you to repair or
	remove. _projects/_ records which directory each project is, and its
	repository.
	_homes/PROJECT/PROFILE/_ has a kept home, and in _set-aside/RUN/_ the jail's
	versions of settings that could not be merged. _places/_ and _directories/_
	record where jails could write, so that links they left there are never followed. _untracked/_
	records which secret files were masked. _reviews/PROJECT/_ has an unsettled
	review, and _backups/RUN/_ what *apply --force* replaced. _checkpoints/_ has
	a store for each repository.

_$XDG_STATE_HOME/agentjail/_
	_unshown/_ has the summaries that wait for a project's next run.
	_runs/ID/_ has _audit.jsonl_ and _summary.jsonl_, a started jail's _output_
	and _output.old_, in _left/_ the files kept
	from the jail's home and _/tmp_, and in _watched_ the list of the watched
	files that changed. Under _quarantine/_ (from *apply*) and _replaced/_, each
	saved file is an _item_ with its old _path_ beside it. _projects/_ has what
	is needed to check a project after a run was killed, and in _held-1/_ the
	changes that wait for your yes. _git-copies/_ has each running jail's private
	git settings and hooks.

_$XDG_CACHE_HOME/agentjail/scratch/_
	Scratch on disk.

_$XDG_RUNTIME_DIR/agentjail/_
	Control sockets and open questions. Where the variable is unset, they are
	under the state directory; *watch* must have the same setting as the jails.

# AUDIT LOG

One JSON object a line. Each has *time* (RFC 3339) and *event*: *start*,
*resolve*, *connect*, *command*, *http*, *service*, *syscall*, *request*, *grant*, *revoke*, *exec*, *protect*, *limit*, *exit*,
or *unpublished* for a port whose question got no yes.
Where they apply there are
*subject*, *verdict* (*allow* or *deny*), *rule*, *program*, *answered_by* and
*reason*. *program* is the name that a process gave itself. *answered_by* is
*desktop*, *watch*, *cli*, *terminal*, *key*, *remembered*, *timeout*, *limit* or *nobody*.

*start* has *format* (1), *run*, any *name*, *program* and *branch*, *mode*
(*started*) if it came from *start*, *version*, *project*, *profile*, *network*,
*gate* (*bpf*, *seccomp*, *proxy* or *none*) and *landlock_abi*; *exit* has *status*. A
*limit* line has the limit as its subject, and any program that was killed.
Arguments and variables are
never logged.

An event that repeats is written when it first happens, and once more at the
exit, with the total in *count*. Past 5,000 different lines of one event and
verdict, the rest are only counted, in a *limit* line. Every *exec* has its own
line, with the program's name as its subject.

# REQUIREMENTS

Linux 5.13 or later with Landlock and unprivileged user namespaces, on x86-64 or
aarch64. On Ubuntu 24.04 and later, run *sudo agentjail setup* first.

# SEE ALSO

*agentjail-profile*(5)
