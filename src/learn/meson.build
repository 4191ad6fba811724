sources = files(
  'access.c',
  'grants.c',
  'project_files.c',
  'suggestions.c',
  'variables.c',
  'warnings.c',
)
