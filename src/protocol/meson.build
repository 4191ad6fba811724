sources = files(
  'channel.c',
  'frame.c',
  'helper.c',
  'init_protocol.c',
  'message.c',
  'parse_client.c',
  'request.c',
)
