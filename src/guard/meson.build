sources = files(
  'baseline.c',
  'config_copy.c',
  'directory_watch.c',
  'git_copies.c',
  'holders.c',
  'hooks_copy.c',
  'inspector.c',
  'masks.c',
  'protection.c',
  'search.c',
  'staged_masks.c',
  'watched.c',
)
