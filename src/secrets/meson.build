sources = files(
  'table.c',
)
