sources = files(
  'backend.c',
  'builder.c',
  'builtin_files.c',
  'caller.c',
  'certificates.c',
  'copy.c',
  'daemon_sockets.c',
  'inherited_rights.c',
  'io_timeout.c',
  'kept_copies.c',
  'landlock_only.c',
  'launch.c',
  'limit_files.c',
  'limits.c',
  'live_mounts.c',
  'mask_files.c',
  'mount_table.c',
  'namespaces.c',
  'note.c',
  'old_copies.c',
  'overlay.c',
  'probe.c',
  'prompt.c',
  'remount.c',
  'root.c',
  'run_in_namespace.c',
  'seccomp_listener.c',
  'stand_ins.c',
  'streams.c',
  'syscalls.c',
  'walls.c',
)

prompt_scripts = configuration_data()
foreach shell, file : {'BASH': 'bashrc', 'FISH': 'prompt.fish', 'ZSH': 'zshenv'}
  text = fs.read('../../profiles/prompt' / file)
  prompt_scripts.set_quoted('AJ_PROMPT_' + shell, text.replace('\\', '\\\\').replace('\n', '\\n'))
endforeach
configure_file(output: 'prompt_scripts.h', configuration: prompt_scripts)
