fuzz_main = get_option('libfuzzer') ? [] : files('replay.c')
fuzz_support = static_library(
  'fuzz-support',
  files('fuzz.c', 'parse_in_process.c'),
  fuzz_main,
  include_directories: includes,
  dependencies: glib,
)

foreach name : ['dns', 'git', 'hosts', 'http', 'java', 'login', 'merge', 'messages', 'pack', 'profile', 'redact', 'ssh', 'terminal', 'tls']
  target = executable(
    'fuzz-' + name,
    files('fuzz_' + name + '.c'),
    include_directories: includes,
    link_whole: fuzz_support,
    link_with: [git_objects, parsers, tested_libraries],
    link_args: get_option('libfuzzer') ? '-fsanitize=fuzzer' : [],
    dependencies: [glib, seccomp],
  )
  if not get_option('libfuzzer')
    test(
      'corpus-' + name,
      target,
      args: meson.current_source_dir() / 'corpus' / name,
      suite: 'fuzz',
      env: {
        'G_SLICE': 'always-malloc',
        'G_DEBUG': 'fatal-warnings',
        'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
      },
    )
  endif
endforeach
