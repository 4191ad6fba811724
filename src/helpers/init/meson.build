# A static program runs in any root, and starts in a third of the time. It uses GLib's headers but
# not the library: the linker drops the functions of these shared files that would need it.
init_sources = files(
  '../../common/fd.c',
  '../../common/filter.c',
  '../../common/freezer.c',
  '../../common/landlock.c',
  '../../common/process.c',
  '../../protocol/frame.c',
  '../../protocol/message.c',
  'command.c',
  'error.c',
  'main.c',
  'session.c',
  'survivors.c',
)

# The sanitizers' run-time libraries cannot be linked statically.
init_options = {
  'c_args': ['-ffunction-sections', '-fdata-sections', '-fno-sanitize=all'],
  'link_args': ['-static-pie', '-Wl,--gc-sections', '-fno-sanitize=all'],
  'dependencies': glib.partial_dependency(compile_args: true, includes: true),
  'override_options': ['b_sanitize=none'],
}
