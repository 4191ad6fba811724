sources = files(
  'login_locks.c',
  'logins.c',
  'redact.c',
  'table.c',
  'variables.c',
)
