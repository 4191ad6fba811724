sources = files(
  'attachment.c',
  'console.c',
  'escape_codes.c',
  'key_presses.c',
  'modes.c',
  'output_filter.c',
  'pipes.c',
  'terminal.c',
)
