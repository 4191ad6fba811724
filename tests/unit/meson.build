unit_support = static_library(
  'unit-support',
  files('bpf_interpreter.c', 'checkpoint_fixture.c', 'support.c'),
  include_directories: includes,
  dependencies: [glib, cmocka],
)

# A program looks for its helpers beside itself.
custom_target(
  input: helpers['parse'],
  output: 'agentjail-parse',
  command: ['cp', '--remove-destination', '@INPUT@', '@OUTPUT@'],
  build_by_default: true,
)

unit_subjects = [
  'address',
  'changes',
  'checkpoint',
  'checkpoint_store',
  'commands',
  'connection',
  'control_files',
  'decide',
  'destination',
  'dns',
  'expand',
  'filters',
  'frame',
  'gate_rows',
  'git_config',
  'git_ignore',
  'git_index',
  'git_merge',
  'git_refs',
  'glob',
  'graphql',
  'http',
  'inspector',
  'json',
  'layers',
  'login_file',
  'login_tokens',
  'merge_lines',
  'names',
  'network',
  'parse_answers',
  'parse_helper',
  'path',
  'plan',
  'proxy',
  'reader',
  'record',
  'redact',
  'resolve',
  'seccomp_listener',
  'secret_names',
  'server_name',
  'socket',
  'suggestions',
  'terminal_codes',
  'text',
  'tree',
  'victim',
]

foreach subject : unit_subjects
  test(
    subject,
    executable(
      'test-' + subject,
      files('test_' + subject + '.c'),
      include_directories: [includes, gate_includes],
      link_with: [unit_support, parsers, tested_libraries],
      dependencies: [glib, seccomp, cmocka],
    ),
    suite: 'unit',
    env: {
      # GLib's own allocator would hide leaks, and its warnings mean a misuse.
      'G_SLICE': 'always-malloc',
      'G_DEBUG': 'fatal-warnings',
      'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
    },
    timeout: 120,
  )
endforeach
