agentjail-profile(5)

# NAME

agentjail-profile - what a jail may do

# EXAMPLE

```
[profile]
description = Our web shop
include = git, node

[filesystem]
../design-system = read
secrets/*.pem = hide

[network]
api.shop.example = allow
github.com:22 = allow
localhost:5432 = allow

[environment]
NODE_ENV = set development

[commands]
terraform apply = ask
```

As _.agentjail.ini_ at the top of a project, this applies to every run there.
Your own profiles are _~/.config/agentjail/profiles/NAME.ini_, and _config.ini_
beside that directory applies to all your runs.

# SYNTAX

Every line is _subject_ = _verdict_, split at its first unquoted *=*. A comment
starts with *#* or *;* at the start of a line or after white space. Quotes go
around a whole subject or value. Sections, settings, verdicts and host names may
be in any letter case. The file may be UTF-8, or UTF-16 with a byte-order mark,
and may have any line ending.

Any other line is an error, reported as _FILE_:_LINE_ with the nearest valid
word. It is also an error to give one subject two verdicts in the same file, or
to use a setting that this version cannot enforce. The limits are 1 MiB a file,
10,000 rules, and includes 16 deep.

In paths and hosts, *~*, *$NAME*, *${NAME}* and *${NAME:-DEFAULT}* expand, and
*$UID* is always set. A rule with an unset or empty *$NAME* is skipped.

# WHICH RULE WINS

The layers are, in order: *base*; the named profiles and their includes;
_config.ini_; the project's file; grants kept by *agentjail grant --always*;
options. A profile that a project includes by
name counts among the named profiles, so it cannot undo your _config.ini_.

. *--deny* and *--hide* beat every rule that they cover.
. Otherwise the most specific subject wins. For paths that is the deeper one,
  after globs are expanded and links resolved. For hosts it is an exact name or
  a longer address prefix, then a longer domain suffix, then a named port. For
  variables it is an exact name, then the longer pattern. For commands it is the
  one with more literal words. A system call beats its group.
. If they are equally specific, the later layer wins. Within one layer, the
  stricter verdict wins.

A remembered answer replaces an *ask*, but not a more specific one. For example,
a remembered *git push = allow* answers *git push = ask*, while *git
push --force = ask* still asks. A profile of yours replaces a built-in one of the
same name, and can extend it by including that name. *base* cannot be replaced.

# [profile]

*description*
	One line for *agentjail profiles*.

*include*
	A comma-separated list of profiles. A name with a slash is a file, relative
	to this one. An agent's profile should include *agent*. A profile that
	_config.ini_ or a project includes adds its rules, but its *command* is
	ignored.

*command*
	What *agentjail PROFILE* runs, quoted as for a shell.

*command-options*
	A comma-separated list of the command's options, each with the kind of its
	value, as in *--add-dir DIR*. A directory that you give to such an option
	after _PROFILE_ is granted as by *--write*. The kinds are *DIR*; *DIR...*,
	for every word up to the next option; *LIST*, for directories with commas
	between them; *CWD*, for the directory that the others are relative to;
	*FILE* and *FILE...*, for more *setup-files*; and
	*TEXT*, for a value that grants nothing even if it looks like an option.
	Nothing after *--* counts. To see the result, run *agentjail explain*
	_PROFILE_ *--* _ARG_...

*search-path*
	A comma-separated list of directories in which to look for the command,
	after *PATH*.

*install*
	How to install the command, shown if it is not found.

The command's own installation is made readable: its file, its interpreter, and
the _node_modules_, Python environment or versioned release that it lies in.

# [jail]

The default comes first.

*network* = allowlist, none, host
	*host* is a weaker jail that ignores *[network]*. It needs Linux 6.12.

*home* = ephemeral, persistent
	A persistent home is kept for each project and profile. A command after *--*
	uses the home of the first *-p* profile. The summary names what is new in
	the home, other than dot files, caches and *private* paths. From an ephemeral
	home those files are copied to the run's directory, up to 4 GiB and 100,000
	files.

*tool-directories*
	A comma-separated list of globs, such as _~/go_, for directories in the home
	or _/tmp_ that tools fill. Like dot directories, they stay writable even if a
	grant lies beneath them, and the summary does not name them. Other
	directories on the way to a grant are read-only.

*derive-grants* = on | off
	Shows the jail, read-only, what your own set-up leads to: the programs on
	_PATH_ with their installations; git's settings, with the files, hooks and
	programs that they name; a shared clone's objects; your terminal's terminfo
	entry; and what the next four keys list. It also passes plain variables.
	Every rule beats it, and *explain* lists the result.

*installation-parts*, *installation-secrets*
	Comma-separated globs, relative to an installation: what is shown of it, and
	what is redacted there.

*user-files*, *link-directories*
	Comma-separated globs. The first are shown, and redacted if they are TOML.
	A link in one of the second works if its target is visible, or is root's and
	open to all.

*bookkeeping*
	A comma-separated list of globs for the names of JSON members, such as
	counters, that change in every run. If the jail and the host have both
	changed one in a copied file, the host's value is taken without a warning.

*per-project*
	A comma-separated list of _FILE_:_MEMBER_, as in *.claude.json:projects*. In
	a *redact* file of that name, the JSON member keeps only the entries that are
	named by this project's path or list it, and the flags of directories above.

*named-by-project*
	A comma-separated list of directories in the kept home, such as
	_~/.claude/projects_, whose entries are named by the project's path with a
	dash for all but ASCII letters and digits. They are renamed when the project
	is.

*project-memory*
	A comma-separated list of globs for an agent's notes on the project, which
	are treated as under *redact*. *{directory}* and *{checkout}* stand for the
	working directory and the main checkout, named as above, and *{*_FILE_*}* for
	a directory whose _FILE_ holds a path in the project. Files under a glob
	with none of these stay out, with a warning.

*conversations*, *conversation-members*
	Such a glob for conversations in lines of JSON; and the members that hold
	one's id, its directory, and as _NAME_=_VALUE_ the mark of a script's. The
	one that the command is to resume is copied in, redacted, unless the jail has
	a later one. With no members none is, and a warning gives *resume-hint*.

*resume-options*
	The command's options that resume, each with its kind: *ID*, *LATEST* or
	*ID-OR-LATEST*. A script's conversation is the latest only with an option of
	the kind *UNATTENDED*. The summary names the first.

*caches*
	A comma-separated list of directories in the kept home that a repository's
	worktrees share, for each profile. The default has those of common package
	managers. One that a rule shows from the host, or copies a file into, is
	left out.

*note*
	One line of text that tells an agent about the jail. The profile *agent* has
	one that explains *agentjail why* and *agentjail request*. If it is empty,
	the agent is told nothing.

*note-files*
	A comma-separated list of the files from which the agent takes your
	instructions. At each start, *note* is added to the jail's own copy of the
	first that has any text, or else of the last. A file that the jail shares
	with the host, or that is written back, is skipped.

*setup-files*
	A comma-separated list of globs for the agent's settings (JSON or TOML),
	instructions (_.md_) and directories of skills. What they name is granted
	read-only, unless a rule says otherwise or a jail could have written them. A
	relative one is looked for in the working directory and in each above it;
	one that starts with _./_, only in the project. Such a file, unless it is in
	the home itself, grants only Markdown beneath its directory.

*setup-commands*, *setup-paths*, *setup-servers*
	The members of those settings that hold a command, a path or a server's URL,
	as in *mcpServers/\*/command*. *\** is any key, and *.* is the project's path.

*setup-packages*
	The names that mark a directory as one program's own, such as _package.json_.

*api-hosts*
	A comma-separated list of names. The keeper ends TLS for them, as for the
	hosts of *[secrets]*, refuses a request that names another site, and asks
	about a credential that is not this run's; see *[http]*. The agents' profiles
	list their APIs here.

*secret-hosts*
	Where the well-known secrets of a redacted file may go. Each comma-separated
	item is some names and then one host, as in *HF_TOKEN huggingface.co*.
	Unlike a line under *[secrets]*, it takes nothing from your environment.

*java-stores*
	A comma-separated list of globs for Java's trust stores. In a run with a
	keeper, the jail sees each of them, and the store of the *java* on *PATH*,
	with the run's certificate authority added. Your files do not change.

*daemon-sockets*
	Absolute paths of host sockets, such as Nix's, with commas between them. If
	one has no rule and is outside the home and _/tmp_, a connection to it is
	closed, and the summary names it. Links are not followed.

*ask-once*
	A comma-separated list of hosts for which an answer of "always" or "never" is
	kept for all your projects.

*expect-grants* = off, on
	With *on*, the jail starts with what its running programs would need for a
	later *agentjail grant* of a secret, an HTTP rule or the SSH agent: the
	keeper's certificate authority, and *SSH_AUTH_SOCK*, which refuses all until
	a rule allows or asks. Its git also gets the settings that keep a granted
	checkout's masks out of commits. It is on for the agents and for *shell*.

*scratch* = memory, disk
	Where _/tmp_, _/var/tmp_ and an ephemeral home live.

*ask* = auto, wait, never
	With no desktop and no *agentjail watch*, *auto* answers no at once, and
	*wait* keeps the question for *agentjail approve*.

*ask-timeout* = 60s
	How long a question stays open; or *none*.

*sync-forbids*
	A comma-separated list of words. If the jail's copy of a *sync* file
	contains one of them, or a JSON escape that could spell one, it is not
	written back to the host.

*gate* = auto, bpf, seccomp, proxy
	The mechanism that intercepts each connection. All give the same verdicts.
	*bpf* makes loopback connections faster and start-up slower. It needs
	*agentjail setup*, Linux 5.19 and a cgroup, and *auto* uses it if all three
	are there.

	*proxy* sets *HTTPS_PROXY* and related variables. Programs that honour them
	get the same allowlist, and others get no network. It cannot tell which
	program is connecting. *auto* falls back to it, with a warning, if another
	sandbox around agentjail already uses the seccomp listener, of which a
	process can have only one. Command rules still hold, unless they need that
	listener too: see *[commands]*.

*namespaces* = required, optional, off
	See WITHOUT NAMESPACES. *optional* uses that weaker jail only on a machine
	that has no user namespaces.

*workspace* = direct, review
	With *review*, the project changes only on *agentjail apply*.

*checkpoints* = off, on
	Save the project at the start, during the run and at the end, for *agentjail
	undo*. The agents' profiles and *shell* turn it on. A review takes none until
	*apply*.

*checkpoints-every* = 3m
	How often one is taken while files change; or *none*.

*secrets-skip* = _NAME_, ...
	Names of files and directories, with *\** and *?*, that the rules
	*\*\*/*_NAME_ *= redact* and the built-in rules for private keys leave alone,
	such as _node_modules_ and _\*.example_.

*checkpoints-skip* = _NAME_, ...
	The names of directories that a tool rebuilds, such as _node_modules_. One
	that git ignores, and in which it tracks nothing, is left out of checkpoints.

*checkpoints-before* = _COMMAND_, ...
	With *checkpoints = on*, these commands wait until a checkpoint is taken.
	Each is written as a subject under *[commands]*, and is caught in the same
	way. Here *-r* also matches *-rf*, and *--recursive* its abbreviations. A
	last word *FILES* means that only the command's operands are at risk: just
	those are saved, and nothing if none is in the project. The default lists
	*rm -r FILES*, *find -delete*, and the git commands that drop work, such as
	*git reset*; *agentjail profiles base* shows them all.

# [filesystem]

Paths are relative to the project, and one that is missing is skipped. Globs
(*\**, *?*, *[...]* and *\*\**) expand once, at the start, to at most 10,000
matches among 500,000 entries. A wildcard matches a leading dot only in *hide*,
*redact*, *protect* and *private*. A backslash takes the next character literally.

*read*
	Read and execute.

*write*
	Also change. A socket or a device is granted this way, by its own path. The
	home as a whole is refused, and a socket that leads out of the jail (Docker,
	the session bus, the display) draws a warning.

*hide*
	A directory is empty, and a file holds one comment that names the rule. Git
	in the jail stores neither. So that it sees no change, a tracked file keeps
	its size, and a directory in a repository holds blank files under the
	tracked names, or an empty _.hidden_.

*protect*
	Read-only. If it is missing at the start and appears, it is quarantined at
	once, and you are asked about it at exit.

*watch*
	When the jail ends, a change is set aside, and is put back only if you say
	yes, then or with *agentjail restore --quarantined*. Content from a commit
	older than the run passes. It grants nothing.

*copy*
	The jail gets a private copy, which is never written back. In a kept home,
	each start merges the host's changes with the jail's: JSON by member, and
	other text by line. Where both changed the same thing, the host wins, and the
	summary says where the jail's version is kept.

	Under a built-in rule, a subdirectory such as a skill is read-only instead if
	it is a link, holds links, or has over 32 entries. In about its first 2,000
	entries, files named like secrets are covered, and links are followed unless
	they may lead to personal files.

*redact*
	Like *copy*, for one file, but with a placeholder for each secret in it.
	*--read* _PATH_ shows the real file. A directory, or a file that cannot be
	read as its format, is hidden whole, with a warning.

	In a directory that the jail can write, such as the project, your edits show
	at once. The jail's edits reach the real file if they touch no secret;
	otherwise the summary says where they are kept. Git in the jail ignores the
	file. In a directory that a built-in profile makes read-only, it is read-only.

	A subject *\*\*/*_NAME_, with at most *\** and *?* in _NAME_, has no limit on
	entries, skips *secrets-skip*, and grants nothing through a link. It also
	covers a file that you create in the project during the run.

	Such a rule, like the built-in ones for private keys, also holds in each
	directory that a rule of yours grants, if that is a git checkout or lies in
	one other than your home. Only your own *[secrets]* rules give hosts to the
	secrets there.

*private*
	The jail gets its own, initially empty, directory there. It lasts as long as
	the jail's home does.

*login*
	A private copy of one JSON file, of up to 1 MiB, with placeholders for its
	tokens and for every other string that could be one. It follows the host's
	changes, and is never written back. *[logins]* says how its tokens are used.
	With *network = host* it is the same as *sync*.

*sync*
	A private copy of one file, of up to 1 MiB, kept in step with the host's in
	both directions. It gives the jail a real login. If both sides have changed, the
	host's version wins. The jail cannot remove the host's file.

The directories above a hidden or read-only path cannot be renamed from the
jail. Your own symbolic links work. A rule grants nothing through a link that a
jail could have made; name the link's target instead. That means a link in a
place that this jail can write, or one made after an earlier jail could write
there.

# [network]

A subject is a name, *\*.*_DOMAIN_ (subdomains only), *\**, an address,
_ADDRESS_/_BITS_ or a URL without a path, and may end in :_PORT_ or *:\**. No
port means 443 and 80. An IPv6 address needs brackets before a port. If the
subject is a variable that holds a URL, such as *$API_BASE_URL*, the URL's path
is ignored. What no rule matches is denied, and only TCP leaves the jail.

*allow*, *ask*, *deny*
	An address that is denied stays denied under any name.

*allow private*
	The name may also lead to a loopback, private, CGNAT or multicast address,
	or one of this machine's. An address rule does the same for its addresses.
	Link-local and cloud metadata addresses need a rule for the exact address.

*localhost*:_PORT_ is that port of the host's loopback. A connection to it at
127.0.0.1 or ::1 goes to the host if the host has a server there and the jail
has none. Otherwise it stays in the jail, as it does for a port that is denied
or published. Another address, such as 127.0.1.1, counts if that server listens
on all addresses.

Names under *localhost*, and those that _/etc/hosts_ gives a loopback address,
resolve as outside and need no rule. If a rule denies such a name at the start,
or gives it *allow private*, that rule decides instead.

SRV, TXT, MX, NS, SOA, CAA and NAPTR records are looked up only for a name that
an *allow* rule spells out, and for its well-known services, such as
*\_mongodb.\_tcp.*_NAME_. Any other service needs a rule with its full name.

*localhost = ask*, which the agents' profiles have, covers every port that has
no rule of its own. Any other *localhost* line without a port replaces it, and
means 443 and 80. With nobody to ask, the connection stays in the jail.

Port 61080 in the jail is agentjail's own. A server there can bind only
127.0.0.1, and the host's port 61080 is out of reach.

With *gate = proxy*, or on a kernel without _tcp_diag_, agentjail itself listens
in the jail on each port that a rule names. The jail then cannot bind those
ports, a server that is down shows as a reset, and the other ports raise no
question.

# [ports]

_PORT_ = *publish*, or _HOST_PORT_:_PORT_ = *publish*, makes a server that
listens on the jail's 127.0.0.1 or ::1 reachable at the host's 127.0.0.1
and ::1, and at no other address. If _PORT_ is taken on the host, a free port is
used, and a line says which. A _HOST_PORT_ that is taken is an error, and 0 picks a
free one. *agentjail ps* shows the ports. A later line for the same port of the jail
replaces an earlier one. Up to 512 connections are carried at once.

_PORT_ = *ask*, or *\** = *ask* for every port below 32768, raises a question when a
server has listened there for two seconds. Nothing waits for it, and a yes
publishes the port. *deny* asks nothing, and publishes nothing. This needs
the allowlist, and the *seccomp* or *bpf* gate. Questions are kept few:

- A port that got no yes is not asked about again in that run. After six such
  ports, none is. At most three questions are open at once.
- A question is withdrawn when its server has gone. Later servers must then stay
  four times as long, up to 128 seconds.
- A port that a link names, as for a login's callback, is not asked about for four
  minutes, since the link's own question lets it in. Nor is one that the jail has
  asked for with *agentjail request*.

With the allowlist, the summary gives hints about ports below 32768. It names up
to three on which a server in the jail listened without being published, and up
to three of the host's that the jail tried to reach.

# [environment]

A subject is a name, or a pattern with *\**. The verdicts are *pass*, *drop* and
*set* _VALUE_; the value is not expanded. What no rule matches is dropped,
unless it is plain: a flag, a quantity, a choice such as _RBENV_VERSION_ or
_NODE_ENV_, or a variable such as _PYENV_ROOT_ that names what the jail has. One
that is named like a secret, an id, a process or another program's port is never
plain.

A pattern in a built-in profile passes no secret: that is a variable with a word
such as KEY, TOKEN, SECRET or PASSWORD in its name, or a URL with a password in
its value. A warning names each one. *pass* or *drop* it by name. A pattern of
your own passes all that it matches, secrets included.

# [commands]

A subject is a program's name and its subcommands, and the verdict *allow*,
*ask* or *deny*. What no rule matches runs. A refused command prints a line on
its standard error, and exits with status 126.

*git push* also matches with options before *push*, as in *git -C dir push*. A
word that starts with *-* matches that option anywhere, as in *git
push --force*. A lone *\** stands for any program, or for any words; within a
subcommand it is a wildcard.

These rules are a guard rail and not a wall: a copy of a program has another
name, and a script can do the same work itself.

At the start, each named program is looked for on *PATH*, in the system's
directories, and in the project, from its top down through 256 directories or
4,096 entries. A small stand-in is mounted over it, which asks agentjail
and then becomes the real program. For a script, the stand-in covers its
interpreter, so any script of that name and interpreter meets the rule. If a
rule of yours names a program that is not found, the common interpreters are
covered. A compiled program that lies elsewhere, or is installed or upgraded
during the run, meets no rule.

Reading a covered file, as *ldd* and *cp* do, gives the stand-in. A copy of it
runs the real program from its usual path. The real file is under
_/.agentjail-programs/real_.

Every *exec* goes to the seccomp listener instead if:

- a rule's program is *\**, as in *\* = allow*
- a rule asks about or denies a compiled program that was found in the project,
  or in another place that the jail can write
- the jail has no namespaces, allows *ptrace*, or denies *socket* or *connect*

The rules then hold for programs anywhere, and a refused *exec* fails with EPERM.
But a signal can make any *exec* fail with EINTR, after which a shell tries the
next directory on *PATH*. If another sandbox holds the listener, stand-ins are
used as far as they go, and a rule of yours that they cannot enforce is an error.

# [secrets]

_NAME_ = _HOST_, ...
	The jail's variable _NAME_ holds a placeholder, which is new for each run.
	Over verified TLS to one of these hosts, the real value takes its place in
	*Authorization* (Basic included), *Api-Key*, *Private-Token*, *X-Api-Key*,
	*X-Auth-Token*, *X-Goog-Api-Key*, *X-Subscription-Token* and *X-Vault-Token*.
	A host is a name, *\*.*_DOMAIN_, one address or *localhost*, perhaps with a
	port, and must also be allowed under *[network]*. A project's file cannot
	name one by a variable.

	A host written as *http://*_HOST_[:_PORT_] also gets the value without TLS,
	and is never reached through a proxy. A project's file cannot name such a
	host, and its port on *localhost* cannot be published.

	The real value comes from _NAME_ in your environment. If that is unset or
	empty, the secret is skipped, and *agentjail explain* names it. An *[environment]* rule of
	yours for _NAME_ in a later layer, such as *--env* _NAME_, is used in place
	of the secret.

_NAME_*.command* = _COMMAND_
	If the variable is unset, the value is the first line that _COMMAND_ prints.
	It runs outside the jail, with no shell and few variables, so only
	_config.ini_ and *--set* may have it. If it fails, the run or the grant is
	refused.

# [logins]

_NAME_._KEY_ = _VALUE_ describes one kind of login in a *login* file. A
project's file cannot have this section. A _PATH_ names a member of the JSON,
with a slash between names.

*file*
	The file, spelt as in its *login* rule.

*entry*
	The _PATH_ of the object that holds the login; by default, the whole file. A
	last name of *\** stands for each member that no other login names. The paths
	below start there.

*access*, *refresh*, *id*, *client-secret*
	The _PATH_ of each token, and of the client's secret.

*expiry*, *expiry-seconds*, *refresh-expiry*, *refreshed*
	The _PATH_ of the access token's end in milliseconds or in seconds since
	1970, of the refresh token's end in milliseconds, and of the last refresh's
	time as text.

*scope*, *client*
	The _PATH_ of the scope and of the client id that a refresh must have.

*hosts*
	Where the access token may go, as under *[secrets]*. A host may be followed
	by a path, as under *[http]*.

*secret*
	A name whose hosts, under *[secrets]* or in *secret-hosts*, also get the
	access token. A *\** in it stands for the entry's name in capitals.

*endpoint*, *client-id*
	The token endpoints, each as _HOST_/_PATH_, and the client id for a file that
	has none.

*server*, *token-url*, *issuer*
	For an MCP server: the _PATH_ of its URL, whose host gets the access token,
	and of the URL of its token endpoint or issuer. Without *token-url*, the
	endpoint is the one in the metadata of the issuer, or else of the server.

*locks*
	The files that the agent locks with *flock*(2) before a refresh. One that
	ends in a slash is a directory that it creates instead.

*extras*
	The parameters and headers of a refresh that pass besides OAuth's own and
	*User-Agent*.

*shows*
	The names of the harmless members, in the file and in a reply with tokens.

# [http]

A subject is _METHOD_ _HOST_/_PATH_, and the verdict *allow*, *ask* or *deny*. A
request that no rule matches goes through, and a refused one gets a 403 that
names the rule. *\** is any method. In a path, *\** stays within a segment and
*\*\** does not; a rule with no path matches every path. The more specific host
wins, then more literal characters, then a named method. A yes covers every
request that the rule matches.

A path is judged and sent without dot segments, doubled slashes or needless
escapes. Letter case, a last slash and the query do not count. A request is
refused if its path has 2 KiB or more, if servers could read the path in
different ways (it has *;* or a backslash), or if a header or the query
overrides the method or the path. *%2F* is judged both as a slash and not, and
the stricter verdict holds.

The subject *MUTATION* _HOST_/_PATH_ _NAME_ is about one GraphQL mutation. A
request to that path first meets the rules above. Then each mutation in it is
judged by its name, whatever alias, fragment or batch holds it. _NAME_ may have
*\**, its letter case does not count, and more literal characters win. A request
that cannot be read has the name *(unreadable)*, which no *\** matches, and is
refused if no rule has that name. Only JSON of less than 256 KiB is read, with
no compression, no query in the URL, and no members but *query*, *variables* and
*operationName*.

The subject *CREDENTIAL* _HOST_ _FINGERPRINT_ is about a key or token that is not
this run's own, sent to one of the *api-hosts*. With no rule, that asks. The
fingerprint is the first 20 digits of the key's SHA-256 hash, or *\** for any.

Hosts of *[secrets]* and *[http]* are reached only by HTTP/1, HTTP/2 and
WebSockets, on up to 512 connections. These are refused: headers of more than
64 KiB, a credential of 8 KiB, a body of ambiguous length,
a *Host* that names another site, *CONNECT*
and *TRACE*. A request's trailers are dropped. In HTTP/1, a *GET* with a body is
the last request of its connection. Neither section works with *network = host*.

# [services]

*browser* = ask, allow, deny
	In the jail, *xdg-open* and *$BROWSER* open an http or https URL on the
	host, with your *BROWSER* or *xdg-open*. *browser* _HOST_[:_PORT_] is a rule
	for links to one host, and is what a yes grants. A link can carry data out
	whatever *[network]* says, and your browser sends its cookies with it.

	Where the URL, or a parameter of it, names a loopback port, that port is
	published for five minutes, so that a login's callback arrives. A link
	with such a callback has a rule of its own, *browser* _HOST_ *localhost:*_PORT_.

*clipboard* = deny, ask, allow
	The jail's *wl-paste*, *xclip* and *xsel* paste text and images of up to
	64 MiB, through your *wl-paste* or *xclip*. Agents have *ask*, for which Ctrl-V,
	Alt-V or Shift-Insert is a yes to one text and one image within five seconds.
	What a password manager marks as secret is never pasted.

*ssh-agent* = deny, ask, allow
	Where a rule allows or asks, and the host has *SSH_AUTH_SOCK*, the jail gets
	a socket that lists your SSH agent's keys, and signs with them as far as the
	rules allow. It cannot add, remove or lock keys. The jail also gets a copy
	of _~/.ssh/known_hosts_. This needs namespaces.

	*ssh-agent* _USE_ [*SHA256:*_FINGERPRINT_] is a rule for one use, or for one
	use of one key, which is what a yes grants. _USE_ is *login*, *commit* (tags
	too) or *other*. The most specific rule wins, and with none the answer is
	no. A permitted login can be as any user and to any host: one that
	*[network]* lets the jail reach, or one to which an allowed host passes the
	signature on. *ssh-add -h* limits a key to some hosts.

# [syscalls]

A subject is a system call or a group, and the verdict *allow* or *deny*. The
summary names refused calls and 32-bit programs, except for calls that programs
try and do without: *@io-uring*, *@exotic*, clone3 and unknown calls fail with
ENOSYS, and *agentjail learn* shows the first two groups.

[[ *Groups*
:[ *Default*
|  @files, @events, @aio, @memory, @process, @identity, @sandbox, @signals, @time, @ipc, @network
:  allowed
|  @debug, @namespaces, @keyring, @io-uring, @exotic
:  denied
|  @core
:  always allowed
|  @mount, @system, @unfilterable
:  always denied

*@debug* is for gdb and strace. *@io-uring* weakens the jail: no filter sees
what a ring does. *@namespaces* allows every kind but a mount namespace.

A jail has only your user and your primary group. Your other groups still open
files, but are not listed, and their files and other users' show as *nobody*'s.
Changing to another id fails with EPERM, even for root. It fails with EINVAL in
an ACL and, but for *nobody*, under *@namespaces = allow*.

# [limits]

Each is for the jail as a whole, and may be *none*. A size is written as 512M,
8 GiB or 75% (of the machine's memory), and its units are powers of 1,024.

*memory*, *cpus* and *tasks* are enforced by a cgroup if its controller is
delegated to you, as in a systemd login session. Otherwise each uses the method
described below. *agentjail explain* and *doctor* say which. To get a cgroup,
agentjail moves into a systemd scope of its own, so limits on the scope that it
started in no longer apply.

Java and Node find a limit of yours, or of a container's, in _/sys/fs/cgroup_.
Without a cgroup, a runtime that checks that directory's file system does not.

*memory* = none
	Agents' profiles have 75%. Scratch in memory counts, and the jail does not
	swap. Near the limit, the jail's largest process is killed. The agent itself
	(the command, or the program that a wrapper script runs) is spared unless it
	holds nine tenths of the memory of all the jail's processes.

	Without a cgroup, a watchdog adds up the processes' memory, and checks more
	often as the total nears the limit. A fast runaway overshoots for a moment.
	The watchdog does not see memory that no process maps, and sleeps while
	agentjail is suspended.

*cpus* = none
	A number such as 4 or 0.5. Without a cgroup, the jail is tied to that many
	CPUs, rounded up, and cannot change its affinity.

*tasks* = 8192
	Processes and threads. RLIMIT_NPROC enforces it if there is no cgroup, or if
	this default is the only limit. Reaching it only briefly can then go
	unreported. RLIMIT_NPROC does not work for root or on Linux 5.13; there the
	watchdog kills every process but the command.

*scratch* = 50%
	The size of _/tmp_, _/var/tmp_, _/dev/shm_ and an ephemeral home together.
	The default is at most three quarters of *memory*. With *[jail] scratch =
	disk* it covers only _/dev/shm_, and a size of your own is an error.

*time* = none
	As *--timeout*: 90s, 10m, 1h30m.

*checkpoints* = 10G
	The disk that one repository's checkpoints may take; at least 1M. The oldest
	go first, but never the start and the end of the latest run.

# WITHOUT NAMESPACES

A weaker jail for containers and hardened kernels, in which Landlock and seccomp
stand alone. It needs Linux 6.12 and a user other than root, and warns at each
start. The contents of your files, signals, host sockets and the network are
still confined. These are lost:

- The jail sees your process list, whether a file exists, and with inotify the
  names of files in use. It can read and change the mode, times and extended
  attributes of any file of yours, and so can make an audit log expire.
- It can take an abstract socket's name, and receive what you send there.
- Nothing is masked. _.env_ files and the secrets in _.git/config_ are visible,
  and git's hooks and config have
  only the quarantine. A rule of yours that hides or protects a path inside a
  granted directory is an error. So is granting a directory that contains a
  secret which *base* hides.
- A server that runs outside looks dead to its pid file's readers, so it could
  be started a second time. You get a warning if one works in the project.
- *HOME* is another path, with links to what is granted. Scratch is on disk, at
  *TMPDIR*; there is no _/tmp_, _/dev/shm_ or _/sys/fs/cgroup_.
- Names are reached only through *HTTPS_PROXY*. The jail cannot listen, use UDP
  or System V IPC, make terminals, open links or paste images. Before Linux 7.1
  it has no Unix sockets but connected pairs.
- If both agentjail and _agentjail-init_ are killed, the jail's processes keep
  running, still confined.

# SEE ALSO

*agentjail*(1), and *agentjail profiles base* for what every run starts from.
