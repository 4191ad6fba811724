helper = declare_dependency(
  sources: files('commits.c', 'flaws.c', 'hunks.c', 'main.c', 'objects.c', 'pack.c', 'versions.c'),
  link_with: [filters, protocol, common],
  dependencies: [glib, libgit2, zlib],
)
