sources = files(
  'jail_cgroup.c',
  'watchdog.c',
)
