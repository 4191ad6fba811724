sources = files(
  'redact.c',
  'table.c',
  'variables.c',
)
