sources = files(
  'hard_links.c',
  'later.c',
  'mounts.c',
  'objects.c',
  'others.c',
  'planted.c',
  'refs.c',
  'repositories.c',
  'rollback.c',
  'selection.c',
  'undo.c',
)
