sources = files('console.c', 'escape_codes.c', 'key_presses.c', 'output_filter.c', 'terminal.c')
