# Helpers are found relative to the program, so an installation can be moved as a whole.
helpers_from_bindir = run_command(
  'realpath',
  '--canonicalize-missing',
  '--no-symlinks',
  '--relative-to=' + get_option('prefix') / get_option('bindir'),
  get_option('prefix') / helper_dir,
  check: true,
).stdout().strip()

config = configuration_data()
config.set_quoted('AJ_VERSION', meson.project_version())
config.set_quoted('AJ_HELPERS_FROM_BINDIR', helpers_from_bindir)
config.set_quoted(
  'AJ_APPARMOR_TEMPLATE',
  fs.read('../desktop/apparmor.in').replace('\n', '\\n'),
)
config.set10('AJ_HAVE_BPF', have_bpf)
configure_file(output: 'config.h', configuration: config)

includes = include_directories('.')

common = static_library(
  'common',
  files(
    'common/address.c',
    'common/channel.c',
    'common/diff_protocol.c',
    'common/doubt.c',
    'common/error.c',
    'common/fd.c',
    'common/filter.c',
    'common/helper.c',
    'common/hostname.c',
    'common/interfaces.c',
    'common/json.c',
    'common/landlock.c',
    'common/message.c',
    'common/move.c',
    'common/path.c',
    'common/process.c',
    'common/socket.c',
    'common/text.c',
    'common/tree.c',
  ),
  dependencies: glib,
)

profile_table = custom_target(
  input: builtin_profiles,
  output: 'builtin_profiles.c',
  command: [find_program('generate/profiles.py'), '@INPUT@'],
  capture: true,
)

policy = static_library(
  'policy',
  files(
    'policy/address_class.c',
    'policy/answers.c',
    'policy/commands.c',
    'policy/decode.c',
    'policy/describe.c',
    'policy/destination.c',
    'policy/expand.c',
    'policy/http.c',
    'policy/line.c',
    'policy/link.c',
    'policy/lookup.c',
    'policy/network.c',
    'policy/no_proxy.c',
    'policy/policy.c',
    'policy/quantity.c',
    'policy/reader.c',
    'policy/rule.c',
    'policy/secrets.c',
    'policy/settings.c',
    'policy/signing.c',
    'policy/source.c',
    'policy/syscall_table.c',
  ),
  profile_table,
  dependencies: glib,
)

if meson.is_cross_build()
  # It runs on the build machine, so it cannot use the libraries above. The linker drops the
  # functions that it never calls, and with them the need for the rest of the sources.
  generate_filters = executable(
    'generate-filters',
    files(
      'common/error.c',
      'common/fd.c',
      'generate/filters.c',
      'jail/file_calls.c',
      'jail/filter_builder.c',
      'policy/lookup.c',
      'policy/syscall_table.c',
    ),
    c_args: ['-D_GNU_SOURCE', '-ffunction-sections', '-fdata-sections'],
    link_args: '-Wl,--gc-sections',
    dependencies: [
      dependency('glib-2.0', version: '>= 2.74', include_type: 'system', native: true),
      dependency('libseccomp', version: '>= 2.5.4', native: true),
    ],
    override_options: 'c_std=gnu11',
    native: true,
  )
else
  generate_filters = executable(
    'generate-filters',
    files('generate/filters.c', 'jail/file_calls.c', 'jail/filter_builder.c'),
    link_with: [policy, common],
    dependencies: [glib, seccomp],
  )
endif

filters = static_library(
  'filters',
  custom_target(
    output: 'filters.c',
    command: [generate_filters, host_machine.cpu_family()],
    capture: true,
  ),
  dependencies: glib,
)

git = static_library(
  'git',
  files(
    'git/config.c',
    'git/ignore.c',
    'git/index.c',
    'git/lock.c',
    'git/merge.c',
    'git/obeyed.c',
    'git/refs.c',
    'git/repository.c',
    'git/settings.c',
  ),
  dependencies: glib,
)

jail = static_library(
  'jail',
  files(
    'jail/bare.c',
    'jail/command.c',
    'jail/copy.c',
    'jail/environment.c',
    'jail/file_calls.c',
    'jail/file_map.c',
    'jail/filter_builder.c',
    'jail/fixtures.c',
    'jail/freezer.c',
    'jail/git_grants.c',
    'jail/glob.c',
    'jail/init.c',
    'jail/init_protocol.c',
    'jail/launch.c',
    'jail/layout.c',
    'jail/limits.c',
    'jail/loopback.c',
    'jail/mount.c',
    'jail/namespaces.c',
    'jail/overlay.c',
    'jail/plan.c',
    'jail/reach.c',
    'jail/resolve.c',
    'jail/root.c',
    'jail/ssh_grants.c',
    'jail/streams.c',
    'jail/syscalls.c',
    'jail/trust_files.c',
    'jail/walls.c',
  ),
  dependencies: [glib, seccomp],
)

store = static_library(
  'store',
  files(
    'store/answers.c',
    'store/homes.c',
    'store/inventory.c',
    'store/live.c',
    'store/places.c',
    'store/record.c',
    'store/reviews.c',
    'store/runs.c',
    'store/scratch.c',
    'store/shelf.c',
    'store/store.c',
    'store/sweep.c',
    'store/trust.c',
  ),
  dependencies: glib,
)

guard = static_library(
  'guard',
  files(
    'guard/aftermath.c',
    'guard/inspector.c',
    'guard/search.c',
    'guard/watched.c',
  ),
  dependencies: glib,
)

learn = static_library(
  'learn',
  files(
    'learn/access.c',
    'learn/cautions.c',
    'learn/grants.c',
    'learn/lessons.c',
    'learn/wants.c',
  ),
  dependencies: glib,
)

review = static_library(
  'review',
  files(
    'review/apply.c',
    'review/changes.c',
    'review/checkouts.c',
    'review/differ.c',
    'review/drafts.c',
    'review/git_vetting.c',
    'review/history.c',
    'review/ignored.c',
    'review/journal.c',
    'review/keepsakes.c',
    'review/ledger.c',
    'review/patch.c',
    'review/ref_ledger.c',
    'review/ref_merge.c',
    'review/report.c',
    'review/review.c',
    'review/soundness.c',
    'review/vetting.c',
  ),
  dependencies: glib,
)

supervisor = static_library(
  'supervisor',
  files(
    'supervisor/apparmor.c',
    'supervisor/audit.c',
    'supervisor/bpf_gate.c',
    'supervisor/bpf_maps.c',
    'supervisor/broker_link.c',
    'supervisor/browser.c',
    'supervisor/caller.c',
    'supervisor/census.c',
    'supervisor/cgroup.c',
    'supervisor/cgroup_probes.c',
    'supervisor/commands.c',
    'supervisor/control.c',
    'supervisor/directory_watch.c',
    'supervisor/egress.c',
    'supervisor/enclosure.c',
    'supervisor/exec_request.c',
    'supervisor/gate_rows.c',
    'supervisor/git_copies.c',
    'supervisor/host_program.c',
    'supervisor/http_guard.c',
    'supervisor/job.c',
    'supervisor/keeper_link.c',
    'supervisor/masks.c',
    'supervisor/names.c',
    'supervisor/network.c',
    'supervisor/notifier.c',
    'supervisor/observer.c',
    'supervisor/opener.c',
    'supervisor/port_hints.c',
    'supervisor/ports.c',
    'supervisor/privilege.c',
    'supervisor/probes.c',
    'supervisor/prompt.c',
    'supervisor/protection.c',
    'supervisor/pump.c',
    'supervisor/question_text.c',
    'supervisor/questions.c',
    'supervisor/scope.c',
    'supervisor/seccomp_gate.c',
    'supervisor/secrets.c',
    'supervisor/ssh_agent.c',
    'supervisor/ssh_message.c',
    'supervisor/stall_guard.c',
    'supervisor/summary.c',
    'supervisor/supervisor.c',
    'supervisor/sync.c',
    'supervisor/terminal.c',
    'supervisor/visit.c',
    'supervisor/watchdog.c',
  ),
  include_directories: gate_includes,
  dependencies: glib,
)

broker = static_library(
  'broker',
  files(
    'broker/confine.c',
    'broker/connection.c',
    'broker/dialer.c',
    'broker/dns_packet.c',
    'broker/dns_stub.c',
    'broker/flow.c',
    'broker/greeter.c',
    'broker/hop.c',
    'broker/http_head.c',
    'broker/opening.c',
    'broker/peek.c',
    'broker/proxy_talk.c',
    'broker/resolver.c',
    'broker/tls_hello.c',
    'broker/watch.c',
  ),
  dependencies: glib,
)

keeper = static_library(
  'keeper',
  files(
    'keeper/authority.c',
    'keeper/request.c',
    'keeper/session.c',
    'keeper/stream.c',
    'keeper/uplink.c',
    'keeper/vault.c',
  ),
  dependencies: [glib, gnutls],
)

executable(
  'agentjail',
  files(
    'cli/answer.c',
    'cli/apply.c',
    'cli/clean.c',
    'cli/consent.c',
    'cli/diff.c',
    'cli/discard.c',
    'cli/doctor.c',
    'cli/explain.c',
    'cli/init.c',
    'cli/invocation.c',
    'cli/learn.c',
    'cli/log.c',
    'cli/main.c',
    'cli/open.c',
    'cli/options.c',
    'cli/pager.c',
    'cli/patch_printer.c',
    'cli/profiles.c',
    'cli/project.c',
    'cli/ps.c',
    'cli/restore.c',
    'cli/rule_json.c',
    'cli/run.c',
    'cli/settling.c',
    'cli/setup.c',
    'cli/stop.c',
    'cli/table.c',
    'cli/toolchains.c',
    'cli/trust.c',
    'cli/view.c',
    'cli/view_copy.c',
    'cli/watch.c',
    'cli/why.c',
  ),
  link_with: [supervisor, learn, review, guard, store, jail, git, policy, filters, common],
  dependencies: [glib, seccomp],
  install: true,
)

executable(
  'agentjail-broker',
  files('broker/main.c'),
  link_with: [broker, filters, common],
  dependencies: glib,
  install: true,
  install_dir: helper_dir,
)

executable(
  'agentjail-keeper',
  files('keeper/main.c'),
  link_with: [keeper, filters, common],
  dependencies: [glib, gnutls],
  install: true,
  install_dir: helper_dir,
)

executable(
  'agentjail-diff',
  files('diff/commits.c', 'diff/database.c', 'diff/flaws.c', 'diff/hunks.c', 'diff/main.c'),
  link_with: [filters, common],
  dependencies: [glib, libgit2],
  install: true,
  install_dir: helper_dir,
)

executable(
  'agentjail-prompt',
  files('prompt/main.c'),
  link_with: common,
  dependencies: [gio, notify],
  install: true,
  install_dir: helper_dir,
)

executable(
  'agentjail-scope',
  files('scope/main.c'),
  link_with: common,
  dependencies: gio,
  install: true,
  install_dir: helper_dir,
)

if have_bpf
  executable(
    'agentjail-attach',
    files('attach/checks.c', 'attach/main.c'),
    gate_skeleton,
    include_directories: gate_includes,
    dependencies: libbpf,
    install: true,
    install_dir: helper_dir,
  )
endif
