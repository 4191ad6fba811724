helper = declare_dependency(
  sources: files('commits.c', 'database.c', 'flaws.c', 'hunks.c', 'main.c'),
  link_with: [filters, protocol, common],
  dependencies: [glib, libgit2],
)
