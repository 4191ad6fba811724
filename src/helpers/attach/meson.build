helper = declare_dependency(
  sources: [files('checks.c', 'main.c'), gate_bytes],
  include_directories: gate_includes,
  dependencies: libbpf,
)
