sources = files(
  'config.c',
  'control_files.c',
  'ignore.c',
  'index.c',
  'lock.c',
  'merge.c',
  'overrides.c',
  'refs.c',
  'remotes.c',
  'repository.c',
  'settings.c',
  'tracked.c',
)
