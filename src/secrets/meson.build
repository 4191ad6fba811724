sources = files(
  'binding.c',
  'git_config.c',
  'login_locks.c',
  'logins.c',
  'passed_values.c',
  'redact.c',
  'start.c',
  'table.c',
  'variables.c',
)
