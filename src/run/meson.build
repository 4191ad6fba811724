sources = files(
  'control.c',
  'detached_terminal.c',
  'grant_server.c',
  'janitor.c',
  'job.c',
  'prepare.c',
  'renamed_home.c',
  'requests.c',
  'supervisor.c',
  'wiring.c',
  'wish.c',
)
