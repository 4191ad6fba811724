sources = files(
  'baseline.c',
  'directory_watch.c',
  'git_copies.c',
  'inspector.c',
  'masks.c',
  'protection.c',
  'search.c',
  'watched.c',
)
