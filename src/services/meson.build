sources = files(
  'browser.c',
  'checkpoint_worker.c',
  'checkpointer.c',
  'command_rules.c',
  'exec_request.c',
  'learn_tracer.c',
  'service.c',
  'services.c',
  'ssh_agent.c',
  'ssh_message.c',
  'sync.c',
)
