sources = files(
  'table.c',
  'variables.c',
)
