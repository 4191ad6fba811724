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

# Each folder is a library. tests/lint/includes.py says which may include which.
foreach folder : [
  'changes', 'checkpoint', 'cli', 'common', 'console', 'decide', 'git', 'guard', 'host', 'jail', 'learn',
  'limits', 'net', 'plan', 'policy', 'protocol', 'review', 'run', 'secrets', 'services', 'store', 'undo',
]
  subdir(folder)
  set_variable(
    folder,
    static_library(
      folder,
      sources,
      include_directories: gate_includes,
      dependencies: [glib, jansson, seccomp] + (folder == 'checkpoint' ? [nettle] : []),
    ),
  )
endforeach

if meson.is_cross_build()
  # The generator runs on the build machine, so it cannot use our libraries. The linker drops the
  # functions that it never calls, and with them the need for the rest of the sources.
  generate_filters = executable(
    'generate-filters',
    files('host/file_calls.c', 'host/filter_builder.c', 'host/generate_filters.c'),
    files('common/error.c', 'common/fd.c', 'policy/lookup.c', 'policy/syscall_table.c'),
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
    files('host/generate_filters.c'),
    link_with: [host, policy, common],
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

libraries = [
  [cli, run, console, services, net, guard, limits, review, undo, learn],
  [decide, changes, jail, checkpoint, secrets, plan, store],
  [host, git, policy, filters, protocol, common],
]

executable(
  'agentjail',
  files('cli/main.c'),
  link_with: libraries,
  dependencies: [glib, seccomp],
  install: true,
)

subdir('helpers/http')

# The helpers are linked here, so that in a build tree they lie beside agentjail.
helpers = {}
foreach name : ['broker', 'diff', 'keeper', 'login', 'parse', 'prompt', 'scope'] + (have_bpf ? ['attach'] : [])
  subdir('helpers' / name)
  helpers += {
    name: executable('agentjail-' + name, dependencies: helper, install: true, install_dir: helper_dir),
  }
endforeach

subdir('helpers/init')
subdir('helpers/stand_in')
helpers += {
  'stand-in': executable(
    'agentjail-stand-in',
    stand_in_sources,
    install: true,
    install_dir: helper_dir,
    kwargs: stand_in_options,
  ),
  'init': executable(
    'agentjail-init',
    init_sources,
    install: true,
    install_dir: helper_dir,
    kwargs: init_options,
  ),
}
