sources = files(
  'apparmor.c',
  'cgroup.c',
  'file_calls.c',
  'filter_builder.c',
  'inotify.c',
  'loopback.c',
  'mount.c',
  'namespaces.c',
  'pid_files.c',
  'privilege.c',
  'processes.c',
  'scope.c',
)
