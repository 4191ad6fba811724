# The fuzzers link this too.
git_objects = static_library(
  'git-objects',
  files('objects.c', 'pack.c'),
  include_directories: includes,
  dependencies: [glib, zlib],
)

helper = declare_dependency(
  sources: files('commits.c', 'flaws.c', 'hunks.c', 'main.c', 'versions.c'),
  link_with: [git_objects, filters, protocol, common],
  dependencies: [glib, libgit2, zlib],
)
