gate_includes = include_directories('.')

wanted = get_option('bpf')
clang = find_program('clang', required: wanted)
libbpf = dependency('libbpf', version: '>= 1.1', required: wanted)

have_bpf = clang.found() and libbpf.found()
summary('eBPF gate', have_bpf, bool_yn: true)
if not have_bpf
  subdir_done()
endif

# Debian keeps <asm/types.h> in a directory for each architecture.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()

gate_object = custom_target(
  input: 'gate.bpf.c',
  output: 'gate.bpf.o',
  depend_files: 'gate_maps.h',
  command: [
    clang,
    ['-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra', get_option('werror') ? '-Werror' : []],
    ['-idirafter', libbpf.get_variable('includedir'), '-idirafter', '/usr/include' / multiarch],
    ['-c', '@INPUT@', '-o', '@OUTPUT@'],
  ],
)

gate_bytes = custom_target(
  input: gate_object,
  output: 'gate_object.h',
  command: [find_program('embed.py'), '@INPUT@'],
  capture: true,
)
