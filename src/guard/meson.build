sources = files(
  'baseline.c',
  'directory_watch.c',
  'git_copies.c',
  'holders.c',
  'inspector.c',
  'masks.c',
  'protection.c',
  'search.c',
  'staged_masks.c',
  'watched.c',
)
